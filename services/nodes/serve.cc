#include "services/nodes/serve.h"

#include <algorithm>

#include "lib/rpc/convert.h"
#include "services/nodes/changes.h"
#include "services/nodes/drain.h"
#include "services/nodes/pod_health.h"
#include "services/nodes/prerequisites.h"
#include "services/nodes/rivals.h"

namespace lockstep::nodes {
namespace {

using enum v1::Action;
using rpc::FromProto;
using v1::Problem;
using v1::Report;

constexpr absl::Duration kRecheckRefusal = absl::Seconds(30);

bool DiffersFromSuccessor(const NodePlan& plan, const std::string& pod_hash) {
  return !plan.successor.pod_hash().empty() && pod_hash != plan.successor.pod_hash();
}

bool PodOutdated(const NodePlan& plan) {
  return DiffersFromSuccessor(plan, plan.pod.hash()) || RestartDue(plan);
}

// Gives a node that runs no pod the newest of everything.
void Build(NodePlan& plan) {
  if (plan.node.has_pod()) return ClearEndedPod(plan, DiffersFromSuccessor(plan, plan.pod.hash()));
  DropDrain(plan);
  if (const v1::Prerequisite* old = BeingReplaced(plan)) {
    plan.step.set_forget_pod(true);
    return plan.WaitFor(NameOf(*old) + " to be removed, and made again", *old);
  }
  if (!SettlePrerequisites(plan)) {
    return plan.report.set_never_started(PrerequisitesStuck(plan) && !plan.node.has_configs());
  }
  if (plan.successor.configs_missing()) plan.Do(ACTION_CREATE_CONFIGS);
  plan.Do(ACTION_CREATE_POD);
}

bool ProofFailed(const NodePlan& plan) {
  const v1::Action failed = plan.node.failure().action();
  return failed == ACTION_PROVE_POD || failed == ACTION_CREATE_CONFIGS;
}

// Builds in the node's turn. If it got that turn after losing its pod, nothing has checked the
// successor yet, and the saved pod is still the better choice if the check fails.
void BuildInTurn(NodePlan& plan) {
  const std::string& hash = plan.successor.pod_hash();
  if (ProofFailed(plan)) {
    v1::NodeMemory& memory = *plan.step.mutable_memory();
    memory.set_refused_pod_hash(hash);
    *memory.mutable_refusal_end_time() = rpc::ToProto(plan.now + kRecheckRefusal);
    return Block(plan, plan.node.failure().error());
  }
  const bool is_proven = hash == plan.node.memory().proven_pod_hash();
  if (!plan.node.has_pod() && !hash.empty() && !is_proven) plan.Do(ACTION_PROVE_POD);
  Build(plan);
}

// Without a pause, such a node would take turn after turn, since it has no pod to lose.
bool BothPodsWereJustRefused(NodePlan& plan) {
  const v1::NodeMemory& memory = plan.node.memory();
  return plan.node.failure().action() == ACTION_RESTORE_POD &&
         memory.refused_pod_hash() == plan.successor.pod_hash() &&
         !plan.HasCome(FromProto(memory.refusal_end_time()));
}

// Losing a pod is not a turn, except under OnDelete. A node that lacks a change therefore gets its
// saved pod back, and so does one whose prerequisites are not ready just now.
void ReplaceLostPod(NodePlan& plan) {
  if (!plan.saved.restorable()) return Build(plan);
  const bool outdated =
      DiffersFromSuccessor(plan, plan.saved.hash()) || PrerequisitesOutdated(plan);
  const bool in_trouble = PrerequisitesInTrouble(plan) || PrerequisitesStuck(plan);
  const bool deletion_is_turn = plan.policy.on_delete && !plan.policy.paused;
  if (deletion_is_turn && (PrerequisitesOutdated(plan) || !in_trouble)) return Build(plan);
  if (BothPodsWereJustRefused(plan)) return Block(plan, plan.node.failure().error());
  const bool can_build = !in_trouble || BeingReplaced(plan) != nullptr;
  if ((outdated || HasTurn(plan)) && AskForTurn(plan) && can_build) return BuildInTurn(plan);
  if (!outdated && PrerequisitesReady(plan)) return Build(plan);
  RestoreLostPod(plan);
}

// Checks the successor while the old pod still runs, and stores its configs. False if there is no
// successor yet.
bool Prove(NodePlan& plan) {
  if (plan.successor.pod_hash().empty()) return false;
  plan.Do(ACTION_PROVE_POD);
  // Configs that are rendered before the users have changed would have the old credentials.
  const bool needs_configs = plan.successor.configs_missing() && !plan.successor.configs_lost();
  if (needs_configs && !PrerequisitesOutdated(plan)) plan.Do(ACTION_CREATE_CONFIGS);
  return true;
}

// A node whose successor failed its checks gives up its turn, so that it holds up no other node,
// until they succeed.
bool WaitsForProof(NodePlan& plan) {
  if (!ProofFailed(plan) || !Prove(plan)) return false;
  Block(plan, plan.node.failure().error());
  return true;
}

bool DrainedForUpdate(NodePlan& plan) {
  return !plan.policy.drain_before_update || Drained(plan, UpdatePurpose(plan));
}

void Update(NodePlan& plan) {
  if (WaitsForProof(plan)) return;
  const bool replaces_prerequisite = BeingReplaced(plan) != nullptr;
  const bool replaces_pod = replaces_prerequisite || PodOutdated(plan) || RotationDue(plan);
  // The new pod needs every broker, so a turn would be spent waiting for the one that is down.
  if (replaces_pod && !HasTurn(plan) && WaitsForUnchanged(plan)) {
    return plan.report.set_phase(Report::PHASE_BLOCKED);
  }
  if (!AskForTurn(plan)) return;

  // Users change first and cannot be changed back, so the pod is checked before that too.
  if (PrerequisitesOutdated(plan) && replaces_pod) Prove(plan);
  if (!replaces_prerequisite) {
    if (!SettlePrerequisites(plan)) return;
    Prove(plan);
  }
  if (DrainedForUpdate(plan)) {
    plan.step.mutable_memory()->set_proven_pod_hash(plan.successor.pod_hash());
    plan.Disrupt(ACTION_DELETE_POD);
  }
}

void Maintain(NodePlan& plan) {
  if (plan.successor.configs_lost()) plan.Do(ACTION_CREATE_CONFIGS);
  if (PrerequisitesOutdated(plan)) return Update(plan);
  if (!SettlePrerequisites(plan)) {
    // A turn lasts while a new credential is being proven, or every node would start at once.
    if (HasTurn(plan) && ChangeIsBeingProven(plan)) {
      AskForTurn(plan);
    } else if (PodOutdated(plan)) {
      plan.report.set_phase(Report::PHASE_BLOCKED);
    }
    return;
  }
  if (PodOutdated(plan)) return Update(plan);
  // One that the pod does not refer to.
  if (plan.successor.configs_missing() && !plan.successor.configs_lost()) {
    plan.Do(ACTION_CREATE_CONFIGS);
  }
  DropDrain(plan);
  plan.report.set_drained(false);
  DropUnwanted(plan);
  if (!plan.report.available()) return plan.WaitFor("its pod to be available");
  if (plan.node.has_configs()) plan.Do(ACTION_COLLECT_CONFIGS);
}

// Replaces the node's foreign pods, which count as its old one. Build() follows when they have
// gone.
void TakeOver(NodePlan& plan) {
  plan.report.set_taking_over(true);
  plan.report.set_updated(false);
  const auto is_ending = [](const v1::ForeignPod& each) { return each.state().terminating(); };
  const bool old_pods_end = std::ranges::all_of(plan.node.foreign_pods(), is_ending);
  // Where both agents have come to run, the set's own stays only if it works.
  if (plan.PodRuns() && plan.report.failing() && !old_pods_end) plan.Disrupt(ACTION_DELETE_POD);
  // Users and resources do the old pod no harm, so they are proven ahead of the turn.
  const bool is_prepared = plan.node.has_pod() || SettlePrerequisites(plan);
  if (RaiseRival(plan) || !is_prepared) {
    // The node is part of the rollout while its users are being issued.
    plan.report.set_phase(Report::PHASE_BLOCKED);
    if (!plan.report.has_problem()) AskForTurn(plan);
    return;
  }
  if (old_pods_end) {
    AskForTurn(plan);
    return plan.WaitFor("its old pod to end");
  }
  if (WaitsForProof(plan) || !AskForTurn(plan)) return;
  if (!plan.node.has_pod()) {
    Prove(plan);
    if (!DrainedForUpdate(plan)) return;
  } else if (!plan.report.available()) {
    return plan.WaitFor("its pod to be available");
  }
  for (const v1::ForeignPod& each : plan.node.foreign_pods()) {
    if (!is_ending(each)) plan.Disrupt(ACTION_DELETE_FOREIGN_POD, each.name());
  }
}

bool WentDownUnderItsPod(const NodePlan& plan) {
  return plan.fit.has_down_time() && plan.PodRuns() &&
         FromProto(plan.pod.create_time()) <= FromProto(plan.fit.down_time());
}

}  // namespace

void Serve(NodePlan& plan) {
  Report& report = plan.report;
  report.set_phase(Report::PHASE_CURRENT);
  report.set_drained(plan.node.has_drain() && plan.node.drain().purpose() == UpdatePurpose(plan));
  if (plan.successor.has_error()) return Block(plan, plan.successor.error());
  if (plan.successor.has_missing_source() && !SourceIsOnItsWay(plan)) {
    return Block(plan, plan.successor.missing_source());
  }
  if (HasRival(plan)) {
    TakeOver(plan);
  } else {
    plan.PodRuns() ? Maintain(plan) : ReplaceLostPod(plan);
  }

  // A network agent's pod can be Ready while its fault keeps the node from being so.
  if (WentDownUnderItsPod(plan) && !report.failing()) {
    report.set_failing(true);
    *report.mutable_failure_time() = plan.fit.down_time();
  }
  RaisePodProblem(plan);
  if (plan.fit.has_down_time() && !report.has_problem()) {
    plan.Raise(Problem::SEVERITY_NOTICE, "NodeDown", "the node is not Ready");
  }
}

void Skip(NodePlan& plan) {
  Report& report = plan.report;
  // As a DaemonSet does, it gives a pod to an unreachable node if the template tolerates that. It
  // replaces none there, since no kubelet would end the old one.
  if (plan.fit.may_start() && !plan.AnyPodRuns()) Serve(plan);
  if (plan.PodRuns() && plan.successor.configs_lost()) plan.Do(ACTION_CREATE_CONFIGS);
  report.set_phase(Report::PHASE_SKIPPED);
  report.set_has_turn(false);
  report.set_at_revision(plan.PodRuns() && report.at_revision());
  if (!plan.fit.has_down_time()) {
    plan.WaitFor("the taint to go");
    if (plan.PodRuns()) *report.mutable_blame_time() = plan.pod.create_time();
    if (report.updated() && report.available()) return;
    return plan.Raise(Problem::SEVERITY_NOTICE, "NodeTainted",
                      "skipped, since " + plan.fit.why_not());
  }
  if (WentDownUnderItsPod(plan)) {
    *report.mutable_blame_time() = plan.fit.down_time();
    report.set_failing(true);
  }
  plan.WaitFor("the node to come back");
  plan.Raise(Problem::SEVERITY_NOTICE, "NodeDown", "skipped, since the node is not Ready");
}

void Hold(NodePlan& plan) {
  const bool cannot_return = plan.node.has_saved_pod() && !plan.saved.restorable();
  if (!plan.PodRuns() && cannot_return && plan.fit.may_start() && !plan.report.cordoned()) {
    Serve(plan);
  } else if (plan.PodRuns()) {
    if (plan.successor.configs_lost()) plan.Do(ACTION_CREATE_CONFIGS);
  } else if (!plan.fit.evicts() && !plan.report.cordoned()) {
    plan.step.set_drop_node_selector(!plan.fit.may_keep());
    RestoreLostPod(plan);
  }
  plan.report.set_phase(Report::PHASE_SKIPPED);
  plan.report.set_has_turn(false);
  plan.WaitFor("its name to leave heldNodes");
  if (plan.report.has_problem()) return;
  plan.Raise(Problem::SEVERITY_NOTICE, "Held",
             plan.report.cordoned()
                 ? "it is in heldNodes, so it is not drained for its cordon"
                 : "it is in heldNodes, so it gets no change and is not removed");
}

void Block(NodePlan& plan, const common::v1::Error& error) {
  plan.report.set_phase(Report::PHASE_BLOCKED);
  plan.report.set_never_started(!plan.node.has_pod() && !plan.node.has_configs());
  RestoreLostPod(plan);
  plan.WaitFor("its problem to be solved");
  plan.Raise(error);
}

}  // namespace lockstep::nodes
