// Making and checking the certificates with which Lockstep's parts know each other.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "lib/base/secret.h"

namespace lockstep::issuer {

// Nothing renews these certificates on a schedule, so they must not be what ends an install.
inline constexpr absl::Duration kLifetime = absl::Hours(24 * 365 * 20);

struct KeyPair {
  std::string certificate_pem;
  Secret key_pem;
};

struct Subject {
  enum class Usage { kServer, kClient };

  // A DNS name or a URI.
  std::string name;
  Usage usage;
};

absl::StatusOr<KeyPair> MakeAuthority(absl::Time now);

// FAILED_PRECONDITION if `authority` is not a certificate with its key.
absl::StatusOr<KeyPair> Issue(const KeyPair& authority, const Subject& subject, absl::Time now);

// Whether `pair` is whole, comes from `authority`, names `subject` and is valid at `when`.
bool IsUsable(const KeyPair& pair, const KeyPair& authority, const Subject& subject,
              absl::Time when);

}  // namespace lockstep::issuer
