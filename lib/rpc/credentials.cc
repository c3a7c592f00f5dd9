#include "lib/rpc/credentials.h"

#include <grpcpp/security/tls_certificate_provider.h>
#include <grpcpp/security/tls_credentials_options.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"

namespace lockstep::rpc {
namespace {

namespace tls = grpc::experimental;

constexpr unsigned kReloadSeconds = 2;

// gRPC would only log a bad file, and then fail every handshake.
absl::Status Check(const TlsFiles& files) {
  if (files.cert.empty() != files.key.empty()) {
    return absl::InvalidArgumentError("--tls-cert and --tls-key go together");
  }
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> trial(SSL_CTX_new(TLS_method()),
                                                                &SSL_CTX_free);
  // Without this, OpenSSL would ask the terminal for an encrypted key's passphrase.
  SSL_CTX_set_default_passwd_cb(trial.get(), [](char*, int, int, void*) { return 0; });
  const auto refuse = [](std::string_view flag, std::string_view path, std::string_view wanted) {
    ERR_clear_error();
    return absl::InvalidArgumentError(absl::StrCat(flag, ": cannot read ", wanted, " from ", path));
  };
  if (!files.ca.empty() && SSL_CTX_load_verify_file(trial.get(), files.ca.c_str()) != 1) {
    return refuse("--tls-ca", files.ca, "a PEM certificate");
  }
  if (files.cert.empty()) return absl::OkStatus();
  if (SSL_CTX_use_certificate_chain_file(trial.get(), files.cert.c_str()) != 1) {
    return refuse("--tls-cert", files.cert, "a PEM certificate");
  }
  if (SSL_CTX_use_PrivateKey_file(trial.get(), files.key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(trial.get()) != 1) {
    return refuse("--tls-key", files.key, "the certificate's unencrypted PEM key");
  }
  return absl::OkStatus();
}

std::shared_ptr<tls::CertificateProviderInterface> Watch(const TlsFiles& files) {
  return std::make_shared<tls::FileWatcherCertificateProvider>(files.key, files.cert, files.ca,
                                                               kReloadSeconds);
}

}  // namespace

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> ServerCredentials(const TlsFiles& files) {
  RETURN_IF_ERROR(Check(files));
  if (files.cert.empty()) {
    if (!files.ca.empty()) return absl::InvalidArgumentError("--tls-ca needs --tls-cert");
    return grpc::InsecureServerCredentials();
  }
  const auto watcher = Watch(files);
  absl::StatusOr<tls::TlsServerCredentialsOptions> options =
      tls::TlsServerCredentialsOptions::Create(watcher);
  RETURN_IF_ERROR(options.status());
  if (!files.ca.empty()) {
    options->set_root_certificate_provider(watcher);
    options->set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return tls::TlsServerCredentials(*options);
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> ClientCredentials(const TlsFiles& files) {
  RETURN_IF_ERROR(Check(files));
  if (files.cert.empty() && files.ca.empty()) return grpc::InsecureChannelCredentials();
  const auto watcher = Watch(files);
  tls::TlsChannelCredentialsOptions options;
  if (!files.ca.empty()) options.set_root_certificate_provider(watcher);
  if (!files.cert.empty()) options.set_identity_certificate_provider(watcher);
  return tls::TlsCredentials(options);
}

}  // namespace lockstep::rpc
