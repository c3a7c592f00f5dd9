#include "lib/base/crypto.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

#include <cstdlib>

namespace lockstep {
namespace {

unsigned char* Bytes(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

// OpenSSL fails here only without memory or entropy. Going on would issue a guessable password.
void Require(bool succeeded) {
  if (!succeeded) std::abort();
}

const EVP_MD* Sha256Algorithm() {
  static const EVP_MD* const algorithm = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  return algorithm;
}

}  // namespace

std::string Sha256(std::string_view data) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  Require(EVP_Digest(data.data(), data.size(), Bytes(digest), nullptr, Sha256Algorithm(),
                     nullptr) == 1);
  return digest;
}

std::string HmacSha256(std::string_view key, std::string_view data) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  Require(HMAC(Sha256Algorithm(), key.empty() ? "" : key.data(), static_cast<int>(key.size()),
               reinterpret_cast<const unsigned char*>(data.data()), data.size(), Bytes(digest),
               nullptr) != nullptr);
  return digest;
}

std::string RandomBytes(size_t count) {
  std::string bytes(count, '\0');
  Require(RAND_bytes(Bytes(bytes), static_cast<int>(count)) == 1);
  return bytes;
}

std::string ToNameCharacters(std::string_view bytes) {
  constexpr std::string_view kAlphabet = "0123456789abcdefghjkmnpqrstvwxyz";
  std::string text;
  for (const char byte : bytes) text += kAlphabet[static_cast<unsigned char>(byte) % 32];
  return text;
}

std::string ShortHash(std::string_view data, size_t length) {
  return ToNameCharacters(Sha256(data).substr(0, length));
}

std::string RandomSuffix(size_t length) { return ToNameCharacters(RandomBytes(length)); }

}  // namespace lockstep
