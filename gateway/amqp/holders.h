// Gathers whatever mentions a credential, and asks the amqp service which of it holds that.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "gateway/amqp/secrets.h"
#include "gateway/amqp/target.h"
#include "gateway/core/runtime.h"

namespace lockstep::gateway::identities {

struct HoldQuery {
  kube::Key user;
  // Its own AMQPServers, which log in as administrators, whatever Secrets they share with it.
  std::vector<kube::Key> servers;
  // Set for a set's child, which only pods on this node can hold.
  std::string node;
  // Without its configs and consumers.
  v1::Hold hold;
};

HoldQuery HoldOnSecrets(const view::AmqpUser& user, const std::vector<std::string>& secret_names);

// Also with its copies, and the config that was rendered from it. `replaced` is Hold.replace_time.
HoldQuery HoldOnUser(const view::AmqpUser& user, const OwnSecrets& secrets,
                     const std::string& username, const std::vector<std::string>& secret_names,
                     std::optional<absl::Time> replaced);

// In status.retiring[].heldBy, this starts the name of a connection.
inline constexpr std::string_view kConnection = "Connection/";

// Such as "Pod/api-0", sorted.
using Holders = std::vector<std::string>;

// For status.retiring[].heldBy, in which workloads come before connections.
inline bool AreAllConnections(const Holders& holders) {
  return !holders.empty() && holders.front().starts_with(kConnection);
}

// Both give one result for each query.

// Among the pods in the cache, and those that sets have saved. None is no proof that nothing holds
// it.
std::vector<absl::StatusOr<Holders>> CachedHolders(Runtime& runtime, const Service& service,
                                                   const std::vector<HoldQuery>& queries);

// Among all of lib/kube/consumers.h, read live.
std::vector<absl::StatusOr<Holders>> LiveHolders(Runtime& runtime, const Service& service,
                                                 const std::vector<HoldQuery>& queries);

// The node of a set's child, and otherwise empty.
std::string NodeOf(const view::AmqpUser& user);

}  // namespace lockstep::gateway::identities
