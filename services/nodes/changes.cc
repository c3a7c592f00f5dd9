#include "services/nodes/changes.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "services/nodes/prerequisites.h"

namespace lockstep::nodes {
namespace {

using Traits = google::protobuf::Map<std::string, std::string>;

std::string_view DigestOf(const Traits& traits, const std::string& name) {
  const auto found = traits.find(name);
  return found == traits.end() ? std::string_view() : found->second;
}

// A trait's name makes nodes wait that each get a value of their own. Its value makes them wait for
// a new soak when it changes again in the middle of a rollout. A source that is one node's own has
// no value in common with another's, and may change again in the node's turn.
void AddTraitChanges(const Traits& had, const Traits& wanted, std::set<std::string>& changes) {
  for (const Traits* traits : {&had, &wanted}) {
    for (const auto& [name, unused] : *traits) {
      if (DigestOf(had, name) == DigestOf(wanted, name)) continue;
      changes.insert(name);
      if (name.starts_with("valuesFrom.")) continue;
      changes.insert(absl::StrCat(name, "=", DigestOf(wanted, name)));
    }
  }
}

}  // namespace

bool RestartDue(const NodePlan& plan) {
  const std::string& asked = plan.set.restart();
  return plan.PodRuns() &&
         (plan.pod.restart_asked() || (!asked.empty() && asked != plan.pod.set_restart()));
}

std::vector<std::string> PendingChanges(NodePlan& plan) {
  std::set<std::string> changes;
  const std::string& revision =
      plan.node.has_saved_pod() ? plan.saved.revision() : plan.pod.revision();
  if (revision != plan.set.revision()) changes.emplace(kRevisionChange);
  for (const v1::Prerequisite& each : plan.prerequisites) {
    if (each.differs() || RotationAsked(plan, each)) changes.emplace(kRevisionChange);
    if (CredentialAged(plan, each)) changes.emplace(kRotationChange);
  }
  // A credential that is issued during a turn is part of the change that the turn is for.
  const bool credential_changed = plan.saved.credential_differs() && !plan.node.has_turn();
  if (credential_changed || BeingReplaced(plan) != nullptr) changes.emplace(kCredentialChange);
  if (RestartDue(plan)) changes.emplace(kRestartChange);
  if (plan.node.has_saved_pod()) AddTraitChanges(plan.saved.traits(), plan.fit.traits(), changes);
  if (changes.empty() && !plan.node.has_turn()) changes.emplace(kNodeChange);
  return {changes.begin(), changes.end()};
}

std::string_view SubjectOf(std::string_view change) { return change.substr(0, change.find('=')); }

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

bool AskForTurn(NodePlan& plan) {
  const std::vector<std::string> changes = PendingChanges(plan);
  plan.report.set_phase(v1::Report::PHASE_OUTDATED);
  plan.report.mutable_changes()->Assign(changes.begin(), changes.end());
  plan.report.set_has_turn(HasTurn(plan));
  if (plan.report.has_turn()) return true;
  plan.step.mutable_memory()->clear_proven_pod_hash();
  plan.step.mutable_memory()->clear_changed_prerequisites();
  *plan.step.mutable_memory()->mutable_awaited_changes() = plan.report.changes();
  plan.WaitFor(plan.policy.on_delete ? "its pod to be deleted, under OnDelete"
                                     : "its turn in the rollout");
  return false;
}

}  // namespace lockstep::nodes
