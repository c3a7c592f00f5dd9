#include "services/nodes/tear_down.h"

#include "services/nodes/drain.h"
#include "services/nodes/pod_health.h"
#include "services/nodes/prerequisites.h"

namespace lockstep::nodes {
namespace {

using enum v1::Action;
using v1::Problem;
using v1::Report;

bool DrainedForRemoval(NodePlan& plan) {
  const bool has_served =
      plan.node.has_pod() || (plan.node.has_configs() && plan.node.foreign_pods().empty());
  if (!plan.policy.drain_before_removal || !has_served) return true;
  // A node that was drained for its cordon has nothing left to move, and may have lost its pod.
  const bool is_evacuated = plan.report.cordoned() && plan.node.drain().purpose() == kEviction;
  return Drained(plan, is_evacuated ? kEviction : kRemoval);
}

// The drain Job goes last, since it is the record that the drain is done.
void TearDown(NodePlan& plan, v1::Action delete_pod) {
  const v1::Instance& node = plan.node;
  const bool forced = delete_pod == ACTION_FORCE_DELETE_POD;
  plan.step.set_forget_pod(!plan.PodRuns() || forced);
  if (node.has_pod()) {
    plan.WaitFor("its pod to end");
    if (!plan.pod.terminating() || forced) {
      plan.Disrupt(delete_pod);
    } else if (plan.fit.has_down_time()) {
      plan.Raise(Problem::SEVERITY_RETRYING, "NodeDown",
                 "its pod cannot end while the node is down; bring it back or delete the Node");
    }
  } else if (!DeletePrerequisites(plan)) {
    return;
  } else if (node.has_configs()) {
    plan.Disrupt(ACTION_DELETE_CONFIGS);
  } else if (node.has_drain() && !node.drain().terminating()) {
    plan.Disrupt(ACTION_DELETE_DRAIN);
  }
}

}  // namespace

void Depart(NodePlan& plan, bool gone) {
  plan.report.set_phase(Report::PHASE_DEPARTING);
  const bool revoked = plan.fit.revoked();
  if (revoked) RevokeUsers(plan);
  if (gone) {
    TearDown(plan, ACTION_FORCE_DELETE_POD);
  } else if (plan.fit.held() && !revoked && !plan.set.namespace_terminating()) {
    plan.WaitFor("its name to leave heldNodes");
  } else if (revoked || DrainedForRemoval(plan)) {
    TearDown(plan, ACTION_DELETE_POD);
  }
  // A machine that is not trusted may never end its pod.
  if (revoked) DeleteResources(plan);
}

void Leave(NodePlan& plan) {
  Report& report = plan.report;
  report.set_phase(Report::PHASE_LEAVING);
  report.set_selector_changed(plan.node.has_saved_pod() &&
                              plan.saved.selector_digest() != plan.fit.selector_digest());
  report.set_evicted(plan.fit.evicts() && !plan.PodRuns());
  if (report.evicted()) {
    plan.Raise(Problem::SEVERITY_NOTICE, "Evicted",
               "Kubernetes evicted its pod, since " + plan.fit.why_not());
  }
  if (plan.node.removal_admitted()) {
    if (DrainedForRemoval(plan)) TearDown(plan, ACTION_DELETE_POD);
    return;
  }
  if (report.selector_changed()) {
    // Its labels may have changed together with the selector, and then nobody need approve
    // anything.
    plan.Do(ACTION_CONFIRM_NODE);
    // If they have not, the saved pod still fits the node.
    if (!plan.fit.evicts()) RestoreLostPod(plan);
  }
  plan.WaitFor("admission of its removal under removalLimit");
}

}  // namespace lockstep::nodes
