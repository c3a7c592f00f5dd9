#include "services/nodes/plan_node.h"

#include <algorithm>

#include "lib/base/status.h"
#include "lib/rpc/convert.h"
#include "lib/rpc/load.h"
#include "services/nodes/cordon.h"
#include "services/nodes/node_plan.h"
#include "services/nodes/pod_health.h"
#include "services/nodes/serve.h"
#include "services/nodes/tear_down.h"

namespace lockstep::nodes {
namespace {

using v1::Report;

bool HasChildren(const v1::Instance& node) {
  const auto is_child = [](const v1::Prerequisite& each) {
    return each.has_state() && each.kind() != v1::Prerequisite::KIND_SHARED_USER;
  };
  return node.has_pod() || node.has_saved_pod() || node.has_user() || node.has_configs() ||
         node.has_drain() || std::ranges::any_of(node.prerequisites(), is_child);
}

// A restore gives the set and every Node new UIDs, and may come before the Nodes have joined. A
// Node that this cluster has not seen yet is therefore neither gone nor a new machine.
void AdoptRestoredChildren(NodePlan& plan) {
  const bool node_exists = !plan.fit.node_uid().empty();
  if (plan.node.orphaned() || node_exists) {
    plan.report.set_phase(Report::PHASE_BLOCKED);
    return plan.Do(v1::ACTION_REPARENT);
  }
  plan.report.set_phase(Report::PHASE_SKIPPED);
  plan.WaitFor("its Node to join");
  plan.Raise(v1::Problem::SEVERITY_NOTICE, "NodeNotSeen",
             "it was restored, and keeps its user and config until its Node joins; revoke it if "
             "the Node will not");
}

void Decide(NodePlan& plan) {
  const v1::Instance& node = plan.node;
  const v1::Fit& fit = plan.fit;
  const bool deleting = plan.set.deleting();
  if (!HasChildren(node) && (!fit.may_start() || deleting)) {
    plan.step.clear_memory();
    return plan.report.set_phase(Report::PHASE_ABSENT);
  }
  ObservePod(plan);
  plan.report.set_cordoned(fit.cordoned() && plan.policy.drain_before_eviction);
  const bool restored = node.orphaned() || node.awaits_node();
  const bool gone = fit.node_uid().empty() || (node.other_machine() && !restored);
  if (fit.revoked() || deleting) return Depart(plan, gone);
  if (restored) return AdoptRestoredChildren(plan);
  if (gone) return Depart(plan, gone);
  if (node.node_owner_differs()) plan.Do(v1::ACTION_REPARENT);
  if (!fit.cordoned()) EndEvacuation(plan);
  if (fit.held()) return Hold(plan);
  if (plan.report.cordoned() && !node.cordoned_before() && fit.may_keep()) return Evacuate(plan);
  if (!plan.policy.error.ok()) return Block(plan, rpc::ToProto(plan.policy.error));
  if (fit.spec_invalid()) return Block(plan, plan.successor.error());
  if (!fit.may_keep()) return Leave(plan);
  const bool unreachable = fit.has_down_time() && !fit.reports_not_ready();
  if (!fit.may_start() || unreachable) return Skip(plan);
  Serve(plan);
}

// A lost pod that comes back as it was is no update. A turn that ends in an equal pod is one.
void DateSuccessor(NodePlan& plan) {
  const v1::Instance& node = plan.node;
  const bool is_saved = node.has_saved_pod() && plan.saved.hash() == plan.successor.pod_hash();
  if (!node.has_pod() && (!is_saved || plan.report.has_turn())) {
    *plan.step.mutable_successor_update_time() = plan.set.now();
  } else if (is_saved && plan.saved.has_update_time()) {
    *plan.step.mutable_successor_update_time() = plan.saved.update_time();
  }
}

v1::Step PlanNode(const Policy& policy, const v1::SetState& set, const v1::Instance& node) {
  NodePlan plan(policy, set, node);
  Decide(plan);
  if (!plan.successor.pod_hash().empty()) DateSuccessor(plan);
  // A failure is a problem for as long as the plan still holds the action that failed.
  if (std::ranges::count(plan.step.actions(), node.failure().action()) > 0) {
    plan.Raise(node.failure().error());
  }
  Report& report = plan.report;
  if (report.cordoned() && node.cordoned_before() && !report.has_problem()) {
    plan.Raise(v1::Problem::SEVERITY_NOTICE, "Cordoned",
               "it was cordoned before the set began to drain for evictions, so it has had no "
               "drain, and evictions are refused; uncordon it and cordon it again to run one");
  }
  v1::NodeMemory& memory = *plan.step.mutable_memory();
  memory.set_was_unavailable(!report.available());
  if (report.phase() != Report::PHASE_OUTDATED) {
    memory.clear_awaited_changes();
    memory.clear_proven_pod_hash();
    memory.clear_changed_prerequisites();
  }
  report.set_settled(report.phase() == Report::PHASE_CURRENT && report.updated() &&
                     report.available() && !report.has_problem() && report.waiting_for().empty());
  return std::move(plan.step);
}

}  // namespace

absl::StatusOr<v1::PlanNodesResponse> PlanNodes(const v1::PlanNodesRequest& request) {
  const Policy policy = Policy::Of(request.set());
  v1::PlanNodesResponse response;
  for (const v1::Instance& instance : request.instances()) {
    const v1::Step& step = *response.add_steps() = PlanNode(policy, request.set(), instance);
    RETURN_IF_ERROR(rpc::Hold(step.ByteSizeLong()));
  }
  return response;
}

}  // namespace lockstep::nodes
