// A cluster in memory, run by the real planners and the gateway's real ledger.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "gateway/daemonset/ledger.h"
#include "lib/base/json.h"
#include "lockstep/nodes/v1/fleet.pb.h"

namespace lockstep::nodes {

struct ModelPod {
  std::string uid;
  std::string hash;
  std::string revision;
  absl::Time created;
  std::optional<absl::Time> ready_since;
  bool terminating = false;
  bool crashing = false;
};

struct ModelUser {
  // What the spec asks for, and what has been proven. Empty until the first proof.
  std::string wanted;
  std::string credential;
  bool terminating = false;
};

struct Machine {
  std::string rack;
  bool exists = true;
  bool selected = true;
  std::optional<absl::Time> down_since;
  std::optional<ModelPod> pod;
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
  // Both, for every node, until nothing changes for a simulated hour.
  void Settle();
  void RestartGateway();

  void Touch(const std::string& node) { due_.insert(node); }
  bool IsUpdated(const Machine& machine) const;

  // Changing any of these makes the next Reconcile() start over. A `config` that starts with "bad"
  // makes pods crash.
  Json spec;
  std::string config = "v1";
  std::string username = "u1";
  std::string approve;

  std::map<std::string, Machine> machines;
  absl::Time now = absl::FromUnixSeconds(1'800'000'000);
  v1::PlanFleetResponse last_plan;
  int last_request_reports = 0;
  int restarts = 0;

 private:
  v1::SetState SetState() const;
  v1::Instance Observe(const std::string& node) const;
  void Apply(const v1::Step& step, v1::Action action, Machine& machine);
  void DeletePod(Machine& machine);
  // Fails the test if taking it out of service passes a budget.
  void Disrupt(const Machine& victim);
  std::string WantedHash(const Machine& machine) const;

  gateway::daemonset::Ledger ledger_;
  v1::FleetRecord record_;
  std::string fingerprint_;
  std::set<std::string> due_;
  std::map<std::string, absl::Time> timers_;
  // The nodes that an update has taken down, until they are available again.
  std::set<const Machine*> disrupted_;
  int uids_ = 0;
  int changes_ = 0;
};

}  // namespace lockstep::nodes
