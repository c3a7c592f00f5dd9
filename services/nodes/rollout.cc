#include "services/nodes/rollout.h"

#include <algorithm>
#include <limits>
#include <map>

#include "lib/rpc/convert.h"

namespace lockstep::nodes {
namespace {

using rpc::FromProto;
using v1::Report;

// What is left of maxUnavailable, overall and in each domain.
class Budget {
 public:
  Budget(const Policy& policy, const Census& census)
      : overall_(policy.max_unavailable.RoundedUp(census.counts.desired())) {
    for (const auto& [domain, size] : census.domain_sizes) {
      domains_[domain] = policy.max_unavailable_per_domain
                             ? policy.max_unavailable_per_domain->RoundedUp(size)
                             : size;
    }
  }

  bool Allows(const Report& node) const { return overall_ > 0 && domains_.at(node.domain()) > 0; }
  void Spend(const Report& node) {
    --overall_;
    --domains_.at(node.domain());
  }

 private:
  int overall_;
  std::map<std::string, int> domains_;
};

bool OutOfService(const Report& node) { return !node.available() || node.drained(); }

bool IsExcused(const Report& node, const v1::FleetRecord& record) {
  if (node.phase() != Report::PHASE_SKIPPED) return node.never_started();
  return !node.at_revision() || !node.has_blame_time() ||
         FromProto(node.blame_time()) < FromProto(record.rollout_start_time());
}

void Track(const v1::SetState& set, const Census& census, v1::FleetRecord& record) {
  if (census.outdated == 0) {
    record.clear_rollout_revision();
    record.clear_rollout_start_time();
  } else if (!record.has_rollout_start_time() || record.rollout_revision() != set.revision()) {
    record.set_rollout_revision(set.revision());
    // In whole seconds, as a Node's conditions are.
    record.mutable_rollout_start_time()->set_seconds(set.now().seconds());
  }
}

// How many more nodes may go before the canaries have soaked. `ready_times` are theirs.
int CanarySlots(const Policy& policy, absl::Time now, int canaries,
                std::vector<absl::Time> ready_times, Rollout& rollout) {
  if (policy.canaries > 0 && std::ssize(ready_times) >= policy.canaries) {
    std::ranges::sort(ready_times);
    rollout.soaked_at = ready_times[policy.canaries - 1] + policy.soak;
  }
  if (policy.canaries == 0 || (rollout.soaked_at && *rollout.soaked_at <= now)) {
    rollout.soaked_at.reset();
    return std::numeric_limits<int>::max();
  }
  rollout.soaking = canaries >= policy.canaries;
  return policy.canaries - canaries;
}

}  // namespace

Rollout PlanRollout(const Policy& policy, const v1::PlanFleetRequest& request, const Census& census,
                    v1::FleetRecord& record) {
  Track(request.set(), census, record);
  Rollout rollout;
  if (census.outdated == 0 || policy.on_delete) return rollout;

  Budget budget(policy, census);
  // A drain is costly even where the pod is not Ready, so drains get a budget of the same size.
  Budget drains = budget;
  std::vector<const Report*> waiting;
  std::vector<absl::Time> ready_times;
  for (const auto& time : request.tallied_ready_times()) ready_times.push_back(FromProto(time));
  int canaries = static_cast<int>(ready_times.size());
  for (const Report* node : census.members) {
    if (IsExcused(*node, record)) continue;
    if (node->drained() || node->has_turn()) drains.Spend(*node);
    if (OutOfService(*node) || node->has_turn()) budget.Spend(*node);
    if (node->has_turn()) {
      ++canaries;
    } else if (node->phase() == Report::PHASE_OUTDATED) {
      waiting.push_back(node);
    } else if (node->at_revision()) {
      ++canaries;
      if (node->available()) ready_times.push_back(FromProto(node->ready_time()));
      if (node->failing()) rollout.failed.push_back(node->node());
    }
  }
  int slots = CanarySlots(policy, FromProto(request.set().now()), canaries, ready_times, rollout);
  if (policy.paused || !rollout.failed.empty()) return rollout;

  std::ranges::stable_partition(waiting, [](const Report* node) { return OutOfService(*node); });
  for (const Report* node : waiting) {
    if (slots <= 0) break;
    const bool starts_drain = policy.drain_before_update && !node->drained();
    if (starts_drain && !drains.Allows(*node)) continue;
    if (!OutOfService(*node)) {
      if (!budget.Allows(*node)) continue;
      budget.Spend(*node);
    }
    if (starts_drain) drains.Spend(*node);
    rollout.turns.push_back(node->node());
    --slots;
  }
  return rollout;
}

}  // namespace lockstep::nodes
