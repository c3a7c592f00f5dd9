#include "services/nodes/prerequisites.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/rpc/convert.h"

namespace lockstep::nodes {
namespace {

using enum v1::Action;
using rpc::FromProto;
using v1::Prerequisite;
using v1::Problem;

// For nodeResources to become ready and have their effect, as a Certificate makes its Secret.
constexpr absl::Duration kLongestIssue = absl::Minutes(1);

bool IsOwnUser(const Prerequisite& each) { return each.kind() == Prerequisite::KIND_USER; }
bool IsResources(const Prerequisite& each) { return each.kind() == Prerequisite::KIND_RESOURCES; }
bool IsChild(const Prerequisite& each) { return IsOwnUser(each) || IsResources(each); }

bool IsReady(const Prerequisite& each) { return !each.wanted() || each.state().ready(); }

bool NeedsRotation(NodePlan& plan, const Prerequisite& each) {
  return RotationAsked(plan, each) || CredentialAged(plan, each);
}

// One that is missing although the node has had this revision was lost, and is repaired at once.
bool IsNewInTheSpec(const NodePlan& plan) {
  if (plan.node.has_saved_pod()) return plan.saved.revision() != plan.set.revision();
  return plan.node.has_pod() && plan.pod.revision() != plan.set.revision();
}

bool IsOutdated(NodePlan& plan, const Prerequisite& each) {
  if (!each.wanted() || !IsChild(each)) return false;
  if (!each.has_state()) return IsNewInTheSpec(plan);
  return each.state().terminating() || each.differs() || NeedsRotation(plan, each);
}

bool IsOverdue(NodePlan& plan, const Prerequisite& each) {
  return IsResources(each) && each.has_state() && !each.differs() &&
         plan.HasCome(FromProto(each.state().update_time()) + kLongestIssue);
}

void WaitUntilReady(NodePlan& plan, const Prerequisite& each) {
  plan.WaitFor(NameOf(each) + (IsResources(each) ? " to be ready" : " to be proven"), each);
  if (!each.state().ready() && !each.state().has_trouble() && IsOverdue(plan, each)) {
    plan.Raise(Problem::SEVERITY_RETRYING, "ResourcesNotReady", each.state().progress_message());
  }
}

// False if it needs no write.
bool Write(NodePlan& plan, const Prerequisite& each) {
  if (!each.wanted() || !IsChild(each) || each.state().terminating()) return false;
  if (each.has_state() && !IsOutdated(plan, each)) return false;
  if (IsResources(each)) {
    plan.Do(ACTION_APPLY_RESOURCES);
  } else if (!each.has_state()) {
    plan.Do(ACTION_CREATE_USER, each.alias());
  } else {
    plan.Do(NeedsRotation(plan, each) ? ACTION_ROTATE_USER : ACTION_UPDATE_USER, each.alias());
  }
  auto& changed = *plan.step.mutable_memory()->mutable_changed_prerequisites();
  if (std::ranges::count(changed, NameOf(each)) == 0) changed.Add(NameOf(each));
  return true;
}

v1::Action Deletion(const Prerequisite& each) {
  return IsResources(each) ? ACTION_DELETE_RESOURCES : ACTION_DELETE_USER;
}

// Of several that are awaited, the one in trouble is worth naming.
void KeepGravest(const Prerequisite*& gravest, const Prerequisite& each) {
  if (gravest == nullptr || (each.state().has_trouble() && !gravest->state().has_trouble())) {
    gravest = &each;
  }
}

}  // namespace

std::string NameOf(const Prerequisite& prerequisite) {
  if (IsResources(prerequisite)) return "its nodeResources";
  const std::string& alias = prerequisite.alias();
  return absl::StrCat("its broker user", alias.empty() ? "" : " ", alias);
}

bool RotationAsked(const NodePlan& plan, const Prerequisite& user) {
  return IsOwnUser(user) && user.wanted() && user.has_state() && !plan.set.rotate().empty() &&
         plan.set.rotate() != user.state().set_rotate();
}

bool CredentialAged(NodePlan& plan, const Prerequisite& user) {
  const auto every = plan.policy.rotate_every.find(user.alias());
  return IsOwnUser(user) && user.wanted() && user.state().ready() &&
         every != plan.policy.rotate_every.end() &&
         plan.HasCome(FromProto(user.state().issue_time()) + every->second);
}

bool PrerequisitesOutdated(NodePlan& plan) {
  return std::ranges::any_of(plan.prerequisites,
                             [&](const Prerequisite& each) { return IsOutdated(plan, each); });
}

bool RotationDue(NodePlan& plan) {
  return std::ranges::any_of(plan.prerequisites,
                             [&](const Prerequisite& each) { return NeedsRotation(plan, each); });
}

const Prerequisite* BeingReplaced(const NodePlan& plan) {
  const auto found = std::ranges::find_if(plan.prerequisites, [](const Prerequisite& each) {
    return IsChild(each) && each.wanted() && each.state().terminating();
  });
  return found == plan.prerequisites.end() ? nullptr : &*found;
}

bool PrerequisitesReady(const NodePlan& plan) {
  return std::ranges::all_of(plan.prerequisites, IsReady) && !plan.successor.pod_hash().empty();
}

bool PrerequisitesInTrouble(const NodePlan& plan) {
  const auto has_trouble = [](const Prerequisite& each) {
    return each.wanted() && each.state().has_trouble();
  };
  return std::ranges::any_of(plan.prerequisites, has_trouble) ||
         plan.successor.has_missing_source();
}

bool PrerequisitesStuck(NodePlan& plan) {
  return std::ranges::any_of(plan.prerequisites, [&](const Prerequisite& each) {
    return !IsReady(each) && (each.state().stalled() || IsOverdue(plan, each));
  });
}

bool ChangeIsBeingProven(NodePlan& plan) {
  const auto is_awaited = [&](const Prerequisite& each) {
    const bool has_effect = each.state().ready() && !plan.successor.pod_hash().empty();
    return each.wanted() && !has_effect &&
           std::ranges::count(plan.node.memory().changed_prerequisites(), NameOf(each)) > 0;
  };
  return std::ranges::any_of(plan.prerequisites, is_awaited) && !PrerequisitesStuck(plan);
}

bool SourceIsOnItsWay(NodePlan& plan) {
  return std::ranges::any_of(plan.prerequisites, [&](const Prerequisite& each) {
    return IsResources(each) && each.wanted() && (!each.state().ready() || !IsOverdue(plan, each));
  });
}

bool WaitsForUnchanged(NodePlan& plan) {
  for (const Prerequisite& each : plan.prerequisites) {
    const bool exists = each.has_state() || !IsChild(each);
    if (!exists || IsReady(each) || IsOutdated(plan, each)) continue;
    WaitUntilReady(plan, each);
    return true;
  }
  return false;
}

bool SettlePrerequisites(NodePlan& plan) {
  const Prerequisite* awaited = nullptr;
  for (const Prerequisite& each : plan.prerequisites) {
    if (Write(plan, each) || !IsReady(each)) KeepGravest(awaited, each);
  }
  if (awaited != nullptr) {
    WaitUntilReady(plan, *awaited);
  } else if (plan.successor.has_missing_source()) {
    plan.WaitFor(absl::StrCat("its nodeResources to make a source (",
                              plan.successor.missing_source().message(), ")"));
  } else if (plan.successor.pod_hash().empty()) {
    plan.WaitFor("its broker user to be proven");
  }
  return awaited == nullptr && !plan.successor.pod_hash().empty();
}

void DropUnwanted(NodePlan& plan) {
  for (const Prerequisite& each : plan.prerequisites) {
    const v1::UserState& state = each.state();
    if (each.wanted() && each.has_leftovers()) plan.Do(ACTION_PRUNE_RESOURCES);
    if (each.wanted() || !IsChild(each)) continue;
    if (!state.terminating()) {
      plan.Do(Deletion(each), each.alias());
    } else if (state.has_trouble() && !plan.report.has_problem()) {
      plan.Raise(Problem::SEVERITY_NOTICE, state.trouble().reason(), state.trouble().message());
    }
  }
}

bool DeletePrerequisites(NodePlan& plan) {
  const Prerequisite* awaited = nullptr;
  for (const Prerequisite& each : plan.prerequisites) {
    if (!IsChild(each) || !each.has_state()) continue;
    if (!each.state().terminating()) plan.Disrupt(Deletion(each), each.alias());
    KeepGravest(awaited, each);
  }
  if (awaited != nullptr) plan.WaitFor(NameOf(*awaited) + " to be removed", *awaited);
  return awaited == nullptr;
}

void RevokeUsers(NodePlan& plan) {
  for (const Prerequisite& each : plan.prerequisites) {
    if (IsOwnUser(each) && each.has_state() && !each.state().revoked()) {
      plan.Do(ACTION_REVOKE_USER, each.alias());
    }
  }
}

void DeleteResources(NodePlan& plan) {
  for (const Prerequisite& each : plan.prerequisites) {
    if (IsResources(each) && each.has_state() && !each.state().terminating()) {
      plan.Do(ACTION_DELETE_RESOURCES);
    }
  }
}

}  // namespace lockstep::nodes
