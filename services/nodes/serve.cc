#include "services/nodes/serve.h"

#include <algorithm>

#include "lib/rpc/convert.h"
#include "services/nodes/changes.h"
#include "services/nodes/drain.h"
#include "services/nodes/pod_health.h"

namespace lockstep::nodes {
namespace {

using enum v1::Action;
using rpc::FromProto;
using v1::Problem;
using v1::Report;

constexpr absl::Duration kRecheckRefusal = absl::Seconds(30);

std::string UpdatePurpose(const NodePlan& plan) { return "Update/" + plan.pod.uid(); }

bool DiffersFromSuccessor(const NodePlan& plan, const std::string& pod_hash) {
  return !plan.successor.pod_hash().empty() && pod_hash != plan.successor.pod_hash();
}

// Moves the user toward the wanted one, and says whether it is there.
bool UserSettled(NodePlan& plan) {
  if (!plan.successor.wants_user()) return true;
  if (!plan.node.has_user()) {
    plan.Do(ACTION_CREATE_USER);
  } else if (UserOutdated(plan)) {
    plan.Do(RotationDue(plan) ? ACTION_ROTATE_USER : ACTION_UPDATE_USER);
  } else if (plan.user.ready() && !plan.successor.pod_hash().empty()) {
    return true;
  }
  plan.WaitForUser("its broker user to be proven");
  return false;
}

bool HasTurn(NodePlan& plan) {
  if (!plan.node.has_turn()) return false;
  const v1::NodeMemory& memory = plan.node.memory();
  // A turn that was free because the pod was unavailable lapses when the pod recovers.
  const bool recovered = memory.was_unavailable() && plan.report.available();
  const bool covers_changes = std::ranges::all_of(PendingChanges(plan), [&](const auto& change) {
    return std::ranges::count(memory.awaited_changes(), change) > 0;
  });
  return !recovered && covers_changes;
}

// Reports the node as outdated, and says whether it has a turn.
bool AskForTurn(NodePlan& plan) {
  const std::vector<std::string> changes = PendingChanges(plan);
  plan.report.set_phase(Report::PHASE_OUTDATED);
  plan.report.mutable_changes()->Assign(changes.begin(), changes.end());
  plan.report.set_has_turn(HasTurn(plan));
  if (plan.report.has_turn()) return true;
  plan.step.mutable_memory()->clear_proven_pod_hash();
  *plan.step.mutable_memory()->mutable_awaited_changes() = plan.report.changes();
  plan.WaitFor(plan.policy.on_delete ? "its pod to be deleted, under OnDelete"
                                     : "its turn in the rollout");
  return false;
}

// Gives a node that runs no pod the newest of everything.
void Build(NodePlan& plan) {
  if (plan.node.has_pod()) return ClearEndedPod(plan, DiffersFromSuccessor(plan, plan.pod.hash()));
  DropDrain(plan);
  if (UserMustGo(plan)) {
    plan.step.set_forget_pod(true);
    if (!plan.user.terminating()) plan.Do(ACTION_DELETE_USER);
    return plan.WaitForUser("its old broker user to be removed");
  }
  if (!UserSettled(plan)) {
    return plan.report.set_never_started(plan.user.stalled() && !plan.node.has_configs());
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
// saved pod back, and so does one whose user cannot be proven just now.
void ReplaceLostPod(NodePlan& plan) {
  if (!plan.saved.restorable()) return Build(plan);
  const bool outdated = DiffersFromSuccessor(plan, plan.saved.hash()) || UserOutdated(plan);
  const bool user_unproven =
      plan.successor.wants_user() && (!plan.user.ready() || plan.successor.pod_hash().empty());
  const bool deletion_is_turn = plan.policy.on_delete && !plan.policy.paused;
  if (deletion_is_turn && (outdated || !plan.user.has_trouble())) return Build(plan);
  if (BothPodsWereJustRefused(plan)) return Block(plan, plan.node.failure().error());
  const bool turn_goes_on = HasTurn(plan) && !plan.user.stalled();
  if ((outdated || turn_goes_on) && AskForTurn(plan)) return BuildInTurn(plan);
  if (!outdated && !user_unproven) return Build(plan);
  RestoreLostPod(plan);
}

// Checks the successor while the old pod still runs, and stores its configs. False if there is no
// successor yet.
bool Prove(NodePlan& plan) {
  if (plan.successor.pod_hash().empty()) return false;
  plan.Do(ACTION_PROVE_POD);
  // Configs that are rendered before the user has changed would have the old credential.
  const bool needs_configs = plan.successor.configs_missing() && !plan.successor.configs_lost();
  if (needs_configs && !UserOutdated(plan)) plan.Do(ACTION_CREATE_CONFIGS);
  return true;
}

void Update(NodePlan& plan) {
  // It gives up its turn, so that it holds up no other node, until the proof succeeds.
  if (ProofFailed(plan) && Prove(plan)) return Block(plan, plan.node.failure().error());
  if (!AskForTurn(plan)) return;

  // The user changes first and cannot be changed back, so the pod is checked before that too.
  const bool replaces_user = UserMustGo(plan) && plan.successor.wants_user();
  const bool replaces_pod = replaces_user || DiffersFromSuccessor(plan, plan.pod.hash());
  if (UserOutdated(plan) && (replaces_pod || RotationDue(plan))) Prove(plan);
  // A user that must go cannot have a successor until this pod has let go of it.
  if (!replaces_user) {
    if (!UserSettled(plan)) return;
    Prove(plan);
  }
  if (!plan.policy.drain_before_update || Drained(plan, UpdatePurpose(plan))) {
    plan.step.mutable_memory()->set_proven_pod_hash(plan.successor.pod_hash());
    plan.Disrupt(ACTION_DELETE_POD);
  }
}

void Maintain(NodePlan& plan) {
  if (plan.successor.configs_lost()) plan.Do(ACTION_CREATE_CONFIGS);
  const bool pod_outdated = DiffersFromSuccessor(plan, plan.pod.hash());
  if (UserOutdated(plan)) return Update(plan);
  if (!UserSettled(plan)) {
    // A turn lasts while a new credential is being proven, or every node would start at once.
    if (HasTurn(plan) && !plan.user.stalled()) {
      AskForTurn(plan);
    } else if (pod_outdated) {
      plan.report.set_phase(Report::PHASE_BLOCKED);
    }
    return;
  }
  if (pod_outdated) return Update(plan);
  // One that the pod does not refer to.
  if (plan.successor.configs_missing() && !plan.successor.configs_lost()) {
    plan.Do(ACTION_CREATE_CONFIGS);
  }
  DropDrain(plan);
  plan.report.set_drained(false);
  if (UserMustGo(plan) && !plan.user.terminating()) plan.Do(ACTION_DELETE_USER);
  if (!plan.report.available()) return plan.WaitFor("its pod to be available");
  if (plan.node.has_configs()) plan.Do(ACTION_COLLECT_CONFIGS);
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
  plan.PodRuns() ? Maintain(plan) : ReplaceLostPod(plan);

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
  if (plan.fit.may_start() && !plan.PodRuns()) Serve(plan);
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

void Block(NodePlan& plan, const common::v1::Error& error) {
  plan.report.set_phase(Report::PHASE_BLOCKED);
  plan.report.set_never_started(!plan.node.has_pod() && !plan.node.has_configs());
  RestoreLostPod(plan);
  plan.WaitFor("its problem to be solved");
  plan.Raise(error);
}

}  // namespace lockstep::nodes
