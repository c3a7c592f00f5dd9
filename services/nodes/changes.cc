#include "services/nodes/changes.h"

#include <set>

#include "absl/strings/str_cat.h"
#include "lib/rpc/convert.h"

namespace lockstep::nodes {
namespace {

using Traits = google::protobuf::Map<std::string, std::string>;

bool RotationAsked(const NodePlan& plan) {
  return !plan.set.rotate().empty() && plan.set.rotate() != plan.user.set_rotate();
}

bool CredentialAged(NodePlan& plan) {
  return plan.user.ready() &&
         plan.HasCome(rpc::FromProto(plan.user.issue_time()) + plan.policy.rotate_every);
}

std::string_view DigestOf(const Traits& traits, const std::string& name) {
  const auto found = traits.find(name);
  return found == traits.end() ? std::string_view() : found->second;
}

// A trait's name makes nodes wait that each get a value of their own. Its value makes them wait for
// a new soak when it changes again in the middle of a rollout.
void AddTraitChanges(const Traits& had, const Traits& wanted, std::set<std::string>& changes) {
  for (const Traits* traits : {&had, &wanted}) {
    for (const auto& [name, unused] : *traits) {
      if (DigestOf(had, name) == DigestOf(wanted, name)) continue;
      changes.insert({name, absl::StrCat(name, "=", DigestOf(wanted, name))});
    }
  }
}

}  // namespace

bool UserMustGo(const NodePlan& plan) {
  return plan.node.has_user() && (plan.user.terminating() || !plan.successor.wants_user() ||
                                  plan.successor.server_differs());
}

bool RotationDue(NodePlan& plan) { return RotationAsked(plan) || CredentialAged(plan); }

bool UserOutdated(NodePlan& plan) {
  return plan.node.has_user() && plan.successor.wants_user() &&
         (UserMustGo(plan) || plan.successor.user_differs() || RotationDue(plan));
}

std::vector<std::string> PendingChanges(NodePlan& plan) {
  std::set<std::string> changes;
  const std::string& revision =
      plan.node.has_saved_pod() ? plan.saved.revision() : plan.pod.revision();
  const bool user_lacks_revision =
      plan.node.has_user() && (plan.successor.user_differs() || RotationAsked(plan));
  if (revision != plan.set.revision() || user_lacks_revision) changes.emplace(kRevisionChange);
  if (CredentialAged(plan)) changes.emplace("rotation");
  // A credential that is issued during a turn is part of the change that the turn is for.
  const bool credential_changed = plan.saved.credential_differs() && !plan.node.has_turn();
  if (credential_changed || plan.user.terminating()) changes.emplace("credential");
  if (plan.node.has_saved_pod()) AddTraitChanges(plan.saved.traits(), plan.fit.traits(), changes);
  if (changes.empty() && !plan.node.has_turn()) changes.emplace("node");
  return {changes.begin(), changes.end()};
}

std::string_view SubjectOf(std::string_view change) { return change.substr(0, change.find('=')); }

}  // namespace lockstep::nodes
