#include "services/nodes/cordon.h"

#include "lib/rpc/convert.h"
#include "services/nodes/drain.h"
#include "services/nodes/pod_health.h"

namespace lockstep::nodes {
namespace {

using v1::Problem;

// A node that reboots keeps its share of the budgets. One that stays down for longer is skipped
// like any other, or a dead machine would stop every rollout.
constexpr absl::Duration kLongestReboot = absl::Hours(1);

bool IsLongDown(NodePlan& plan) {
  return plan.fit.has_down_time() &&
         plan.HasCome(rpc::FromProto(plan.fit.down_time()) + kLongestReboot);
}

// Says whether the drain is over.
bool Drain(NodePlan& plan) {
  const v1::DrainState& drain = plan.node.drain();
  // A Job that was started for another purpose has the same effect.
  if (plan.node.has_drain() && !drain.terminating()) {
    const bool is_over = Drained(plan, drain.purpose());
    plan.report.set_draining(!is_over);
    plan.report.set_drained(!is_over || !IsLongDown(plan));
    return is_over;
  }
  plan.report.set_wants_drain(true);
  plan.report.set_has_turn(plan.node.has_turn());
  if (plan.node.has_turn()) return Drained(plan, kEviction);
  plan.WaitFor("its turn to be drained");
  return false;
}

void Notice(NodePlan& plan, std::string_view message) {
  if (!plan.report.has_problem()) plan.Raise(Problem::SEVERITY_NOTICE, "Cordoned", message);
}

}  // namespace

void Evacuate(NodePlan& plan) {
  plan.report.set_phase(v1::Report::PHASE_SKIPPED);
  if (plan.PodRuns() && plan.successor.configs_lost()) plan.Do(v1::ACTION_CREATE_CONFIGS);
  if (!plan.node.has_pod() && !plan.node.has_saved_pod()) {
    plan.WaitFor("the uncordon");
    return Notice(plan, "it is cordoned, so it gets no pod");
  }
  if (Drain(plan)) {
    if (plan.node.has_pod() && !plan.pod.evictable()) plan.Disrupt(v1::ACTION_ALLOW_EVICTION);
    plan.WaitFor("the uncordon");
    return Notice(plan,
                  "it is drained, so its pod may be evicted, and none starts until the uncordon");
  }
  if (plan.pod.evictable()) plan.Do(v1::ACTION_REFUSE_EVICTION);
  if (plan.fit.may_start()) RestoreLostPod(plan);
  Notice(plan,
         "it waits for " + plan.report.waiting_for() + ", and evictions are refused until then");
}

void EndEvacuation(NodePlan& plan) {
  if (plan.PodRuns() && plan.pod.evictable()) plan.Do(v1::ACTION_REFUSE_EVICTION);
  if (plan.node.drain().purpose() == kEviction) DropDrain(plan);
}

}  // namespace lockstep::nodes
