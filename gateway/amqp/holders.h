// Gathers whatever mentions a credential, and asks the amqp service which of it holds that.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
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

// For a `hold` that the amqp service has described. It adds the user's copies.
HoldQuery QueryFor(const view::AmqpUser& user, const OwnSecrets& secrets, const v1::Hold& hold);

// Such as "Pod/api-0", sorted.
using Holders = std::vector<std::string>;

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
