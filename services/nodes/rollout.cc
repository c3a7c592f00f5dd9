#include "services/nodes/rollout.h"

#include <algorithm>
#include <set>

#include "lib/rpc/convert.h"
#include "services/nodes/budget.h"
#include "services/nodes/soaks.h"

namespace lockstep::nodes {
namespace {

using rpc::FromProto;
using v1::Report;
using Names = std::set<std::string>;

bool WaitsForTurn(const Report& node) {
  return node.phase() == Report::PHASE_OUTDATED && !node.has_turn();
}

// A node that the last revision has not brought back is still the rollout's doing under the next.
void CarryOverBlame(const Census& census, v1::FleetRecord& record) {
  const Names sick(record.sick_nodes().begin(), record.sick_nodes().end());
  for (const Report* node : census.members) {
    const bool was_updated =
        FromProto(node->update_time()) >= FromProto(record.rollout_start_time());
    if (was_updated && !node->available() && !sick.contains(node->node())) {
      record.add_failed_nodes(node->node());
    }
  }
}

void Track(const v1::SetState& set, const Census& census, v1::FleetRecord& record) {
  if (census.outdated == 0) {
    record.clear_rollout_revision();
    record.clear_rollout_start_time();
    record.clear_failed_nodes();
    record.clear_sick_nodes();
  } else if (!record.has_rollout_start_time() || record.rollout_revision() != set.revision()) {
    if (record.has_rollout_start_time()) CarryOverBlame(census, record);
    record.set_rollout_revision(set.revision());
    *record.mutable_rollout_start_time() = set.now();
  }
}

// Tells the failures that a rollout has caused from those that it has found.
class Blame {
 public:
  Blame(const Census& census, const v1::FleetRecord& record, Names canaries)
      : start_(FromProto(record.rollout_start_time())),
        canaries_(std::move(canaries)),
        failed_(StillDown(census, record.failed_nodes())),
        sick_(StillDown(census, record.sick_nodes())) {}

  // The node neither uses up budget nor halts the rollout.
  bool IsExcused(const Report& node) const {
    if (node.phase() != Report::PHASE_SKIPPED) return node.never_started();
    if (node.cordoned()) return true;
    // A Node's conditions have only whole seconds.
    const bool went_down_since =
        node.has_blame_time() && FromProto(node.blame_time()) + absl::Seconds(1) > start_;
    const bool is_blamed = went_down_since && WasUpdated(node) && !sick_.contains(node.node());
    return !is_blamed && !canaries_.contains(node.node());
  }

  // The rollout has changed this node, and the node was healthy until then.
  bool AnswersFor(const Report& node) const {
    const bool is_known = failed_.contains(node.node()) || canaries_.contains(node.node());
    return is_known || (WasUpdated(node) && !sick_.contains(node.node()));
  }

  bool IsSick(const Report& node) const {
    const bool has_problem = node.problem().severity() > v1::Problem::SEVERITY_NOTICE;
    const bool impaired = IsDown(node) || (has_problem && !node.available());
    return (impaired || sick_.contains(node.node())) && !AnswersFor(node);
  }

  // Whether the change may be the node's cure, so that it need not wait for a soak. A pod that has
  // only just faltered, after the change was made, may well be back in a moment.
  bool NeedsMending(const Report& node) const {
    const bool failed_before = node.has_failure_time() && FromProto(node.failure_time()) <= start_;
    return node.broken() || failed_before || HasFailed(node);
  }

  bool HasFailed(const Report& node) const { return IsDown(node) && failed_.contains(node.node()); }
  void NoteFailed(const Report& node) { failed_.insert(node.node()); }
  void NoteSick(const Report& node) { sick_.insert(node.node()); }

  void WriteTo(v1::FleetRecord& record) const {
    record.mutable_failed_nodes()->Assign(failed_.begin(), failed_.end());
    record.mutable_sick_nodes()->Assign(sick_.begin(), sick_.end());
  }

 private:
  static Names StillDown(const Census& census,
                         const google::protobuf::RepeatedPtrField<std::string>& names) {
    Names down;
    for (const std::string& name : names) {
      const Report* node = census.Find(name);
      if (node != nullptr && (!node->available() || node->failing())) down.insert(name);
    }
    return down;
  }

  bool WasUpdated(const Report& node) const { return FromProto(node.update_time()) >= start_; }

  const absl::Time start_;
  const Names canaries_;
  Names failed_;
  Names sick_;
};

// Works out one Rollout, for a fleet in which some node is outdated.
class TurnPlanner {
 public:
  TurnPlanner(const Policy& policy, const Census& census, const Evacuations& evacuations,
              bool window_is_open, Soaks& soaks, Blame& blame)
      : policy_(policy),
        window_is_open_(window_is_open),
        soaks_(soaks),
        blame_(blame),
        budget_(policy, census),
        drains_(budget_) {
    for (const Report* node : census.members) {
      if (!blame.IsExcused(*node) && blame.IsSick(*node)) budget_.SpendAllButTheLast(*node);
    }
    for (const Report* node : evacuations.out_of_service) {
      budget_.Spend(*node);
      drains_.Spend(*node);
    }
    for (const Report* node : census.members) Count(*node);
    // Nodes that are down go first, so that a change is tried where it can do the least harm.
    std::ranges::stable_sort(waiting_, {}, [&](const Report* node) {
      return std::pair(!blame.HasFailed(*node), !OutOfService(*node));
    });
  }

  Rollout Plan() && {
    std::vector<const Report*> left;
    for (const Report* node : waiting_) {
      if (!MayGo(*node) || !GrantTurn(*node)) left.push_back(node);
    }
    soaks_.NoteWaiting(left);
    rollout_.waits_for_window = !window_is_open_ && !left.empty() && !policy_.paused;
    const auto is_held_back = [&](const Report* node) { return !soaks_.HasRoomFor(*node); };
    rollout_.soaking = std::ranges::any_of(left, is_held_back);
    const Names canaries = soaks_.AwaitedCanaries();
    rollout_.canaries.assign(canaries.begin(), canaries.end());
    rollout_.next_soak_end = soaks_.next_end();
    return std::move(rollout_);
  }

 private:
  void Count(const Report& node) {
    if (WaitsForTurn(node)) waiting_.push_back(&node);
    if (blame_.IsExcused(node)) return;
    if (node.drained() || node.has_turn()) drains_.Spend(node);
    if (blame_.IsSick(node)) return;
    if (OutOfService(node) || node.has_turn()) budget_.Spend(node);
    if (node.phase() != Report::PHASE_OUTDATED && node.failing() && blame_.AnswersFor(node)) {
      blame_.NoteFailed(node);
      rollout_.failed.push_back(node.node());
    }
  }

  bool MayGo(const Report& node) const {
    if (blame_.HasFailed(node)) return true;
    if (policy_.paused || !rollout_.failed.empty()) return false;
    if (blame_.NeedsMending(node)) return true;
    // A node that is out of service already has no use for a window.
    if (!window_is_open_ && !IsDown(node) && !node.drained()) return false;
    return blame_.IsSick(node) ? soaks_.Clears(node) : soaks_.HasRoomFor(node);
  }

  // False if a budget has no room.
  bool GrantTurn(const Report& node) {
    const bool starts_drain = policy_.drain_before_update && !node.drained();
    const bool is_free = OutOfService(node) || blame_.IsSick(node);
    if ((starts_drain && !drains_.Allows(node)) || (!is_free && !budget_.Allows(node)))
      return false;
    if (starts_drain) drains_.Spend(node);
    if (!is_free) budget_.Spend(node);
    blame_.IsSick(node) ? blame_.NoteSick(node) : soaks_.Enlist(node);
    rollout_.turns.push_back(node.node());
    return true;
  }

  const Policy& policy_;
  const bool window_is_open_;
  Soaks& soaks_;
  Blame& blame_;
  Budget budget_;
  // A drain is costly even where the pod is not Ready, so drains get a budget of the same size.
  Budget drains_;
  std::vector<const Report*> waiting_;
  Rollout rollout_;
};

}  // namespace

Rollout PlanRollout(const Policy& policy, const v1::PlanFleetRequest& request, const Census& census,
                    const Evacuations& evacuations, v1::FleetRecord& record) {
  Track(request.set(), census, record);
  Soaks soaks(policy, request, census, record);
  if (census.outdated == 0 || policy.on_delete) {
    soaks.NoteWaiting({});
    return {};
  }
  Blame blame(census, record, soaks.AwaitedCanaries());
  const absl::Time now = FromProto(request.set().now());
  const absl::Time open_time = policy.windows.NextOpenTime(now);
  Rollout rollout = TurnPlanner(policy, census, evacuations, open_time == now, soaks, blame).Plan();
  if (rollout.waits_for_window) rollout.next_window = open_time;
  blame.WriteTo(record);
  return rollout;
}

}  // namespace lockstep::nodes
