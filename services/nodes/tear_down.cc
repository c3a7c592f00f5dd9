#include "services/nodes/tear_down.h"

#include <optional>

#include "services/nodes/drain.h"
#include "services/nodes/pod_health.h"

namespace lockstep::nodes {
namespace {

using enum v1::Action;
using v1::Problem;
using v1::Report;

bool DrainedForRemoval(NodePlan& plan) {
  const bool has_served = plan.node.has_pod() || plan.node.has_configs();
  return !plan.policy.drain_before_removal || !has_served || Drained(plan, kRemoval);
}

// The drain Job goes last, since it is the record that the drain is done.
void TearDown(NodePlan& plan, v1::Action delete_pod) {
  const v1::Instance& node = plan.node;
  plan.step.set_forget_pod(!plan.PodRuns() || delete_pod == ACTION_FORCE_DELETE_POD);
  std::optional<v1::Action> next;
  if (node.has_pod()) {
    if (!plan.pod.terminating() || delete_pod == ACTION_FORCE_DELETE_POD) next = delete_pod;
    plan.WaitFor("its pod to end");
    if (plan.fit.has_down_time() && !next) {
      plan.Raise(Problem::SEVERITY_RETRYING, "NodeDown",
                 "its pod cannot end while the node is down; bring it back or delete the Node");
    }
  } else if (node.has_user()) {
    if (!plan.user.terminating()) next = ACTION_DELETE_USER;
    plan.WaitForUser("its broker user to be removed");
  } else if (node.has_configs()) {
    next = ACTION_DELETE_CONFIGS;
  } else if (node.has_drain() && !node.drain().terminating()) {
    next = ACTION_DELETE_DRAIN;
  }
  if (next) plan.Disrupt(*next);
}

}  // namespace

void Depart(NodePlan& plan, bool gone) {
  plan.report.set_phase(Report::PHASE_DEPARTING);
  const bool revoked = plan.fit.revoked();
  if (revoked && plan.node.has_user() && !plan.user.revoked()) plan.Do(ACTION_REVOKE_USER);
  if (gone) return TearDown(plan, ACTION_FORCE_DELETE_POD);
  if (revoked || DrainedForRemoval(plan)) TearDown(plan, ACTION_DELETE_POD);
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
