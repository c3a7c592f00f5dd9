// A cluster in memory, run by the real planners and the gateway's real plan cache.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "lib/base/json.h"
#include "lib/preview/node_plan_cache.h"
#include "lockstep/nodes/v1/fleet.pb.h"
#include "tests/unit/nodes/canary_rule.h"

namespace lockstep::nodes {

// What a pod is rendered from. Any part that starts with "bad" makes it crash.
struct Content {
  std::string Hash() const;

  std::string config;
  std::string secret;
  std::string label;
  std::string credential;
};

struct ModelPod {
  std::string uid;
  Content content;
  std::string revision;
  absl::Time created;
  std::optional<absl::Time> ready_since;
  bool terminating = false;
  bool crashing = false;
};

struct ModelUser {
  // What its spec and annotations ask for.
  std::string username;
  std::string rights;
  std::string set_rotate;
  int serial = 0;
  absl::Time updated;
  // What has been proven. Empty until the first proof.
  std::string credential;
  absl::Time issued;
  bool proven = false;
  bool revoked = false;
  bool terminating = false;
};

struct ModelSavedPod {
  Content content;
  std::string revision;
  absl::Time updated;
};

struct Machine {
  bool Serves() const { return pod && pod->ready_since && !pod->terminating; }
  // The set wants a pod on it, and one can start.
  bool Counts() const { return exists && selected && !revoked && !down_since; }

  void SetDown(bool down, absl::Time now);

  std::string name;
  std::string rack;
  // It puts the node into an override.
  std::string label;
  bool exists = true;
  bool selected = true;
  bool revoked = false;
  // Every pod crashes there.
  bool sick = false;
  std::optional<absl::Time> down_since;
  absl::Time up_since;

  std::optional<ModelPod> pod;
  std::optional<ModelSavedPod> saved;
  std::optional<ModelUser> user;
  std::set<std::string> configs;
  std::optional<v1::DrainState> drain;
};

// Any action that breaks a rule fails the test.
class Model {
 public:
  // `nodes` machines, named n0 and up, in `racks` racks.
  Model(int nodes, int racks, Json spec);

  // Plans and acts on the nodes that are due, and then on the fleet.
  void Reconcile();
  // The cluster's part: users are proven, pods start and end, Jobs finish.
  void Progress(Machine& machine);
  // Both, for every node, until nothing changes. The clock stands still.
  void Run();
  // The same with a running clock, until nothing changes for a simulated hour.
  void Settle();
  void RestartGateway();

  // Call Touch() after changing a machine. Edit() does both.
  void Touch(const std::string& node) { due_.insert(node); }
  Machine& Edit(const std::string& node);
  bool IsUpdated(const Machine& machine) const;

  // Changing any of these makes the next Reconcile() start over.
  Json spec;
  std::string config = "v1";
  std::string secret = "s1";
  std::string username = "u1";
  std::string rights = "r1";
  std::string rotate;
  bool source_missing = false;

  std::string approve;
  std::map<std::string, Machine> machines;
  absl::Time now = absl::FromUnixSeconds(1'800'000'000);
  v1::PlanFleetResponse last_plan;
  int last_request_reports = 0;
  int restarts = 0;
  int restores = 0;

 private:
  v1::SetState SetState() const;
  absl::Status SpecError() const;
  Content Wanted(const Machine& machine) const;
  v1::Instance Observe(const Machine& machine) const;
  void ObserveChildren(const Machine& machine, v1::Instance& instance) const;
  absl::Time RolloutStart() const;
  void PlanDueNodes();
  void PlanTurns();
  // False if nothing changed.
  bool Round();
  void Save(const v1::Step& step, Machine& machine);
  void Apply(const v1::Step& step, v1::Action action, Machine& machine);
  void UpdateUser(Machine& machine, bool rotates);
  void CreatePod(Machine& machine, const Content& content, const std::string& revision);
  void DeletePod(Machine& machine);
  // Fails the test if taking it out of service passes a budget.
  void Disrupt(const Machine& victim);
  // Fails the test if the machine may not have these changes yet.
  void Receive(const Machine& machine, const std::vector<std::string>& changes);
  std::vector<CanaryRule::Node> Holders() const;

  preview::NodePlanCache plans_;
  v1::FleetRecord record_;
  std::string fingerprint_;
  std::set<std::string> due_;
  std::map<std::string, absl::Time> timers_;
  // The nodes that an update has taken down, until they are available again.
  std::set<const Machine*> disrupted_;
  // The nodes that were down when they got their turn, until they are up again.
  std::set<const Machine*> mending_;
  CanaryRule canary_rule_;
  int uids_ = 0;
  int changes_ = 0;
};

}  // namespace lockstep::nodes
