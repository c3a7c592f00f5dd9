// What a credential holds. Consumers read these keys, so their form must never change. Pure.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/process/address.h"
#include "lockstep/amqp/v1/identities.pb.h"

namespace lockstep::amqp {

using CredentialData = std::map<std::string, std::string>;

// Where a credential sends its holder.
struct Addresses {
  // At least one.
  std::vector<HostPort> hosts;
  bool tls = false;
  std::string ca_pem;
};

CredentialData RenderCredential(const Addresses& addresses, std::string_view username,
                                std::string_view password, std::string_view vhost);

// Whether it is the stored form of `data`. Admission may have added keys, which do not count.
bool HasData(const v1::Credential& credential, const CredentialData& data);

// Empty where the key is missing.
const std::string& UsernameOf(const v1::Credential& credential);
const std::string& PasswordOf(const v1::Credential& credential);
const std::string& VhostOf(const v1::Credential& credential);

bool Grants(const v1::Rights& rights, std::string_view vhost);

std::string EncodeRights(const v1::Rights& rights);
// Resolved and valid: whoever can edit a Secret can edit this text.
absl::StatusOr<v1::Rights> DecodeRights(std::string_view text);

}  // namespace lockstep::amqp
