// What an input does to one ConfiguredDaemonSet. Each node is predicted twice, without the input
// and with it, and the difference is the input's doing.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "cli/plan/groups.h"
#include "cli/plan/set_view.h"

namespace lockstep::cli {

// Each list is sorted.
struct NodeChanges {
  bool operator==(const NodeChanges&) const = default;
  bool empty() const { return *this == NodeChanges(); }

  NodeNames added;
  NodeNames restarted;
  NodeNames removed;
  NodeNames drained;
  NodeNames users_issued;
  NodeNames users_changed;
  NodeNames users_retired;
};

struct PlanError {
  // As on the first of its nodes. It has no nodes if it is the whole set's, and none is selected.
  std::string message;
  NodeNames nodes;
  // They fail so without the input too.
  bool is_old = true;
};

// How the turns will go, those of pending changes included, if each new pod becomes available.
struct RolloutPlan {
  int waves = 0;
  NodeNames canaries;
  absl::Duration soak;
  // The nodes whose removal or failed drain a person has to approve.
  NodeNames awaiting_approval;
  bool paused = false;
  bool on_delete = false;
  // Set if no window is open now.
  std::optional<absl::Time> next_window;
};

struct SetPlan {
  // Whether the input does anything to a node.
  bool HasEffect() const;

  kube::Key key;
  // Where the input has the set, as "SOURCE:LINE". Empty if it does not.
  std::string origin;
  // How many nodes it will be on.
  int desired = 0;
  NodeChanges changes;
  // What happens without the input too.
  NodeChanges pending;
  // The nodes whose pending start, restart or removal the input calls off.
  NodeNames cancelled;
  // The nodes that the change does not reach for now, by what they wait for.
  std::map<std::string, NodeNames> skipped;
  // For a takeover: what a person has to do before the first pod is replaced.
  std::string takeover_step;
  NodeNames failed;
  std::vector<PlanError> errors;
  std::vector<Group> groups;
  RolloutPlan rollout;
  // The rights for lack of which a check was left out.
  std::set<std::string> missing_rights;
  // About its templates.
  std::set<std::string> warnings;
};

// `before` is null for a new set. `nodes` is sorted, and has every node on which either view may
// have or want something. `on_progress` gets the number that are done.
absl::StatusOr<SetPlan> PlanSet(const SetView* before, const SetView& after, const NodeNames& nodes,
                                absl::FunctionRef<void(size_t)> on_progress);

}  // namespace lockstep::cli
