// The rules of docs/guarantees.md, as one checker that runs beside every fault test.
#pragma once

#include <map>
#include <ostream>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "tests/e2e/faults_fixture/history.h"
#include "tests/e2e/harness/fixture.h"

namespace lockstep::e2e {

// These hold at every moment.
inline constexpr const char* kRefusedLogin = "no refused login";
inline constexpr const char* kMissingConfig = "no pod without its config";
inline constexpr const char* kTwoPods = "no two pods on a node";
inline constexpr const char* kOverBudget = "no budget exceeded";
inline constexpr const char* kForeignTouched = "no foreign object touched";
inline constexpr const char* kSecretShown = "no secret shown";
// These hold once the faults have ended.
inline constexpr const char* kNotConverged = "convergence";
inline constexpr const char* kLeakedUser = "no leaked user";
inline constexpr const char* kLeakedSecret = "no leaked Secret";
inline constexpr const char* kWriteAtRest = "no write at rest";

struct Violation {
  std::string rule;
  std::string name_space;
  std::string detail;
};
using Violations = std::vector<Violation>;
std::ostream& operator<<(std::ostream& stream, const Violation& violation);

// The name of a broker user, and of a Secret in each namespace, that are not Lockstep's.
inline constexpr const char* kForeign = "bystander";

// A label by which the checker counts a foreign pod as one of the set that the label names.
inline constexpr const char* kOldPodOf = "old-pod-of";

// What one namespace holds, by kind.
using Objects = std::map<std::string, std::vector<Json>>;
// The namespaces whose names start with `prefix`.
std::map<std::string, Objects> Survey(const std::string& prefix);

// Whether the gateway has let this pod be evicted.
bool IsDrained(const Json& pod);

// What keeps the surveyed namespaces from being finished and tidy. Every user of `brokers` must
// belong to one of them, and is blamed on the namespace whose name it contains.
Violations Unsettled(const std::map<std::string, Objects>& survey,
                     const std::vector<Broker>& brokers);

// Writes to Kubernetes or a broker, from now until `period` has passed.
Violations WritesDuring(absl::Duration period);

// Follows the namespaces whose names start with `prefix`, from construction until Finish(). Their
// ConfiguredDaemonSets must have the default budget, of one node. Not thread-safe.
class Checker {
 public:
  // Plants a foreign user on each broker.
  Checker(const std::string& prefix, std::vector<Broker> brokers);

  // Plants a foreign Secret that looks like the config of a node that has left.
  void PlantIn(const Cluster& cluster);

  // Until the next call, this node may leave its sets, which uses no budget. It may be empty.
  void LetLeave(const std::string& node) { leaving_[CurrentRevision()] = node; }

  // `outage` destroys a broker's data and waits for the repair. Meanwhile logins are refused, and
  // pods that are unready are replaced outside the budget.
  void Excuse(absl::FunctionRef<void()> outage);

  // The breaches of the rules that hold at every moment.
  Violations Finish();

 private:
  using Sightings = std::map<std::string, std::vector<Sighting>>;

  void PlantUsers();
  void CheckLogins();
  void CheckConfigs(Sightings& seen);
  void CheckNodes(const std::vector<Sighting>& pods);
  void CheckForeign();
  void CheckSecrecy(Sightings& seen);

  const std::string prefix_;
  const std::vector<Broker> brokers_;
  std::map<std::string, History> histories_;
  Mark logins_since_;
  std::map<std::string, size_t> log_offsets_;
  std::vector<Json> foreign_users_;
  std::vector<Json> foreign_secrets_;
  std::map<Revision, std::string> leaving_ = {{0, ""}};
  std::vector<std::pair<Revision, Revision>> outages_;
  Violations violations_;
};

}  // namespace lockstep::e2e
