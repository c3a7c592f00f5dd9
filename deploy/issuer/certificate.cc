#include "deploy/issuer/certificate.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <memory>

#include "absl/strings/match.h"
#include "lib/base/crypto.h"

namespace lockstep::issuer {
namespace {

template <typename T, auto kFree>
using Owned = std::unique_ptr<T, decltype([](T* object) { kFree(object); })>;
using Bio = Owned<BIO, BIO_free>;
using Certificate = Owned<X509, X509_free>;
using Key = Owned<EVP_PKEY, EVP_PKEY_free>;

// A clock that is behind ours must accept a new certificate.
constexpr absl::Duration kBackdating = absl::Hours(1);

struct Parsed {
  Certificate certificate;
  Key key;

  bool whole() const {
    return certificate && key && X509_check_private_key(certificate.get(), key.get()) == 1;
  }
};

Parsed Parse(const KeyPair& pair) {
  const auto open = [](const std::string& text) {
    return Bio(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
  };
  char no_passphrase[] = "";
  return {
      Certificate(PEM_read_bio_X509(open(pair.certificate_pem).get(), nullptr, nullptr, nullptr)),
      Key(PEM_read_bio_PrivateKey(open(pair.key_pem.Reveal()).get(), nullptr, nullptr,
                                  no_passphrase))};
}

std::string TextOf(const Bio& bio) {
  char* data = nullptr;
  const long size = BIO_get_mem_data(bio.get(), &data);
  return {data, static_cast<size_t>(size)};
}

int NameType(const Subject& subject) {
  return absl::StrContains(subject.name, "://") ? GEN_URI : GEN_DNS;
}

// Built as a structure, since OpenSSL's text form would split a name at its commas.
bool AddName(X509* certificate, const Subject& subject) {
  const Owned<GENERAL_NAMES, GENERAL_NAMES_free> names(GENERAL_NAMES_new());
  GENERAL_NAME* name =
      a2i_GENERAL_NAME(nullptr, nullptr, nullptr, NameType(subject), subject.name.c_str(), 0);
  return name != nullptr && sk_GENERAL_NAME_push(names.get(), name) > 0 &&
         X509_add1_ext_i2d(certificate, NID_subject_alt_name, names.get(), 0, 0) == 1;
}

bool HasName(X509* certificate, const Subject& subject) {
  const Owned<GENERAL_NAMES, GENERAL_NAMES_free> names(static_cast<GENERAL_NAMES*>(
      X509_get_ext_d2i(certificate, NID_subject_alt_name, nullptr, nullptr)));
  if (sk_GENERAL_NAME_num(names.get()) != 1) return false;
  const GENERAL_NAME* name = sk_GENERAL_NAME_value(names.get(), 0);
  return name->type == NameType(subject) &&
         subject.name == reinterpret_cast<const char*>(ASN1_STRING_get0_data(name->d.ia5));
}

// Without `authority` and `subject`, makes an authority.
absl::StatusOr<KeyPair> Sign(const Parsed* authority, const Subject* subject, absl::Time now) {
  const Key key(EVP_EC_gen("P-256"));
  const Certificate owned(X509_new());
  X509* certificate = owned.get();
  X509* signer = authority == nullptr ? certificate : authority->certificate.get();
  const auto extend = [&](int type, const char* value) {
    X509V3_CTX context{};
    X509V3_set_ctx(&context, signer, certificate, nullptr, nullptr, 0);
    const Owned<X509_EXTENSION, X509_EXTENSION_free> extension(
        X509V3_EXT_conf_nid(nullptr, &context, type, value));
    return extension && X509_add_ext(certificate, extension.get(), -1) == 1;
  };
  const auto bytes = [](const std::string& text) {
    return reinterpret_cast<const unsigned char*>(text.c_str());
  };
  const std::string common_name = subject == nullptr ? "lockstep-ca-" + RandomSuffix() : "lockstep";
  const Owned<BIGNUM, BN_free> serial(BN_bin2bn(bytes(RandomBytes(16)), 16, nullptr));

  bool ok = key && X509_set_version(certificate, X509_VERSION_3) &&
            BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(certificate)) &&
            ASN1_TIME_set(X509_getm_notBefore(certificate), absl::ToTimeT(now - kBackdating)) &&
            ASN1_TIME_set(X509_getm_notAfter(certificate), absl::ToTimeT(now + kLifetime)) &&
            X509_set_pubkey(certificate, key.get()) &&
            X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), NID_commonName,
                                       MBSTRING_ASC, bytes(common_name), -1, -1, 0) &&
            X509_set_issuer_name(certificate, X509_get_subject_name(signer)) &&
            extend(NID_subject_key_identifier, "hash");
  if (subject == nullptr) {
    ok = ok && extend(NID_basic_constraints, "critical,CA:TRUE,pathlen:0") &&
         extend(NID_key_usage, "critical,keyCertSign");
  } else {
    const bool serves = subject->usage == Subject::Usage::kServer;
    ok = ok && extend(NID_basic_constraints, "critical,CA:FALSE") &&
         extend(NID_key_usage, "critical,digitalSignature") &&
         extend(NID_ext_key_usage, serves ? "serverAuth" : "clientAuth") &&
         extend(NID_authority_key_identifier, "keyid") && AddName(certificate, *subject);
  }
  const Bio certificate_pem(BIO_new(BIO_s_mem()));
  const Bio key_pem(BIO_new(BIO_s_mem()));
  ok = ok &&
       X509_sign(certificate, (authority == nullptr ? key : authority->key).get(), EVP_sha256()) &&
       PEM_write_bio_X509(certificate_pem.get(), certificate) &&
       PEM_write_bio_PrivateKey(key_pem.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  if (!ok) return absl::InternalError("OpenSSL could not make a certificate");
  return KeyPair{TextOf(certificate_pem), Secret(TextOf(key_pem))};
}

}  // namespace

absl::StatusOr<KeyPair> MakeAuthority(absl::Time now) { return Sign(nullptr, nullptr, now); }

absl::StatusOr<KeyPair> Issue(const KeyPair& authority, const Subject& subject, absl::Time now) {
  const Parsed signer = Parse(authority);
  if (!signer.whole() || X509_check_ca(signer.certificate.get()) == 0) {
    return absl::FailedPreconditionError(
        "the authority's tls.crt and tls.key are not a CA certificate and its key");
  }
  return Sign(&signer, &subject, now);
}

bool IsUsable(const KeyPair& pair, const KeyPair& authority, const Subject& subject,
              absl::Time when) {
  const Parsed leaf = Parse(pair);
  const Parsed signer = Parse(authority);
  if (!leaf.whole() || !signer.whole()) return false;
  X509* certificate = leaf.certificate.get();
  const uint32_t usage = subject.usage == Subject::Usage::kServer ? XKU_SSL_SERVER : XKU_SSL_CLIENT;
  return X509_verify(certificate, signer.key.get()) == 1 && HasName(certificate, subject) &&
         X509_get_extended_key_usage(certificate) == usage &&
         ASN1_TIME_cmp_time_t(X509_get0_notAfter(certificate), absl::ToTimeT(when)) > 0;
}

}  // namespace lockstep::issuer
