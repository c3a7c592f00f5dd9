// What RabbitMQ can store and address, and what a policy allows. Checking first keeps a bad
// request from being half applied. Pure.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/process/address.h"
#include "lockstep/amqp/v1/identities.pb.h"

namespace lockstep::amqp {

// A name in quotes, cut short if need be, for messages.
std::string Quoted(std::string_view name);

absl::Status CheckBatchSize(int items);

absl::Status ValidateUsername(std::string_view username);
absl::Status ValidateVhostName(std::string_view name);
absl::Status ValidatePassword(std::string_view password);
absl::Status ValidateOwner(const v1::Owner& owner);

// `rights` with its defaults filled in, so that it has at least one vhost and each has permissions.
absl::StatusOr<v1::Rights> ResolveRights(const v1::Rights& rights);

// The URL that the API's paths follow, ending in "/api/".
absl::StatusOr<std::string> ApiUrl(const v1::Management& management);

// At least one.
absl::StatusOr<std::vector<HostPort>> ParseHosts(const v1::Listeners& listeners);

// Looks only at the vhosts that are listed, so resolve `rights` first.
absl::Status CheckAllowed(const v1::Policy& policy, std::string_view ns, const v1::Rights& rights);
absl::Status CheckMayAdopt(const v1::Policy& policy, std::string_view username);

}  // namespace lockstep::amqp
