// Which pods and workload templates still depend on a credential.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "gateway/amqp/secrets.h"
#include "gateway/core/runtime.h"
#include "lib/manifest/references.h"

namespace lockstep::gateway::identities {

// The ways of holding one thing.
struct Hold {
  kube::Key user;
  // By naming this in a holds annotation. Empty where only Secrets are in question.
  std::string username;
  // By referring to one of these.
  std::set<manifest::Reference> references;
  // By being a pod that refers to one of these copies and was created before its time.
  std::map<manifest::Reference, absl::Time> earlier_copies;
};

Hold HoldOnSecrets(const kube::Key& user, const std::vector<std::string>& secret_names);

// Through its Secrets, the copies that have or had it, and config that was rendered from it. It
// was last in a copy no later than `replaced`.
Hold HoldOnUser(Runtime& runtime, const kube::Key& user, const OwnSecrets& secrets,
                const std::string& username, const std::vector<std::string>& secret_names,
                absl::Time replaced);

// In status.retiring[].heldBy, this starts the name of a connection.
inline constexpr std::string_view kConnection = "Connection/";

// Such as "Pod/api-0", sorted.
using Holders = std::vector<std::string>;

// The pods in the cache. None is no proof that nothing holds it.
Holders CachedHolders(Runtime& runtime, const Hold& hold);

struct HoldQuery {
  Hold hold;
  // Set for a set's child, which only pods on this node can hold.
  std::string node;
};

// Pods and templates, read live. One result for each query.
std::vector<absl::StatusOr<Holders>> LiveHolders(const kube::Client& client,
                                                 const std::vector<HoldQuery>& queries);

// The node of a set's child, and otherwise empty.
std::string NodeOf(const Custom& user);

}  // namespace lockstep::gateway::identities
