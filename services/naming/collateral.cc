#include "services/naming/collateral.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/rpc/convert.h"
#include "services/naming/input.h"
#include "services/naming/kinds.h"

namespace lockstep::naming {
namespace {

using Dependent = v1::Dependents::Dependent;

constexpr size_t kMostNamed = 5;
constexpr std::string_view kByHand = "or delete it yourself if that is what you want";

absl::Status AtRisk(std::string_view message) {
  return WithReason(absl::FailedPreconditionError(message), "DependentsAtRisk");
}

bool DeletesItsClaims(const Json& live) {
  const Json& spec = At(live, "spec");
  return GroupKind(live) == "StatefulSet.apps" && !At(spec, "volumeClaimTemplates").empty() &&
         StringAt(spec, "persistentVolumeClaimRetentionPolicy", "whenDeleted") == "Delete";
}

// Whoever replaces an object means to keep it, and so its data. Whoever prunes one means to lose
// what its controller made, but seldom a volume.
bool MayLoseClaims(const Json& live, Deletion deletion) {
  return deletion.annotated && (!deletion.replacement || IsPrecious(live));
}

bool MustStay(const Dependent& dependent, const Json& live, Deletion deletion) {
  if (dependent.never_pruned() || dependent.wanted()) return true;
  if (dependent.kind() == "PersistentVolumeClaim") return !MayLoseClaims(live, deletion);
  const bool has_content = dependent.kind() == "Secret" || dependent.kind() == "ConfigMap";
  return has_content && deletion.replacement && !deletion.annotated;
}

// What no owner reference shows.
std::string_view OtherLosses(const Json& live) {
  const std::string kind = GroupKind(live);
  if (kind == "Namespace") return "everything in it";
  if (kind == "PersistentVolumeClaim" && !StringAt(live, "spec", "volumeName").empty()) {
    return "its volume, unless that is retained";
  }
  const bool balanced = kind == "Service" && StringAt(live, "spec", "type") == "LoadBalancer";
  return balanced ? "its load balancer" : "";
}

std::string AccountName(std::string_view ns, std::string_view name) {
  return absl::StrCat("system:serviceaccount:", ns, ":", name);
}

bool IsCaller(const Json& subject, const Json& binding, const v1::Grants& grants) {
  const std::string& kind = StringAt(subject, "kind");
  const std::string& name = StringAt(subject, "name");
  if (kind == "Group") return std::ranges::count(grants.groups(), name) > 0;
  if (kind == "User") return name == grants.username();
  const std::string& ns = StringAt(subject, "namespace");
  return AccountName(ns.empty() ? StringAt(binding, "metadata", "namespace") : ns, name) ==
         grants.username();
}

bool BindsCaller(const Json& binding, const v1::Grants& grants) {
  return std::ranges::any_of(At(binding, "subjects"), [&](const Json& subject) {
    return IsCaller(subject, binding, grants);
  });
}

// `binding` grants nothing once `live` has gone: it is that object, or refers to it as its role.
bool EndsWith(const Json& binding, const Json& live) {
  return At(binding, "metadata", "uid") == At(live, "metadata", "uid") ||
         IsPrerequisite(live, binding);
}

// The caller logs in as this account, or perhaps with this token.
bool IsCallersLogin(const Json& live, const v1::Grants& grants) {
  const std::string& account = GroupKind(live) == "ServiceAccount"
                                   ? StringAt(live, "metadata", "name")
                                   : Annotation(live, "kubernetes.io/service-account.name");
  return AccountName(StringAt(live, "metadata", "namespace"), account) == grants.username();
}

}  // namespace

absl::StatusOr<std::string> WeighDependents(const Json& live, const v1::Dependents& found,
                                            Deletion deletion) {
  std::vector<std::string> going;
  std::vector<std::string> needed;
  for (const Dependent& dependent : found.dependents()) {
    (MustStay(dependent, live, deletion) ? needed : going)
        .push_back(absl::StrCat(dependent.kind(), "/", dependent.name()));
  }
  // The spec is asked too, since a claim gets its owner reference only some time after it is made.
  if (DeletesItsClaims(live) && !MayLoseClaims(live, deletion)) {
    return AtRisk(absl::StrCat(
        "deleting it would delete ", needed.empty() ? "its claims" : ListSome(needed, kMostNamed),
        "; first apply it with persistentVolumeClaimRetentionPolicy.whenDeleted: Retain and no "
        "other change, ",
        kByHand));
  }
  if (!needed.empty()) {
    return AtRisk(absl::StrCat(
        "deleting it would delete ", ListSome(needed, kMostNamed),
        IsPrecious(live) ? "; keep it, " : "; remove their owner references to keep them, ",
        kByHand));
  }

  absl::Status unlisted = WithContext(rpc::FromProto(found.error()), "finding what it owns");
  if (!unlisted.ok()) {
    if (!absl::IsPermissionDenied(unlisted)) return unlisted;
    // What Kubernetes' own controllers make is known without a list.
    if (!IsBuiltIn(live) && !deletion.annotated) {
      return AtRisk(absl::StrCat(unlisted.message(), "; grant that right, or annotate it with ",
                                 deletion.replacement ? kReplace : kPrune, ": allow"));
    }
  }
  if (const std::string_view other = OtherLosses(live); !other.empty()) {
    going.insert(going.begin(), std::string(other));
  }
  return going.empty() ? "" : absl::StrCat("this also deletes ", ListSome(going, kMostNamed));
}

bool MayGrantRights(const Json& live) {
  const std::string kind = GroupKind(live);
  return kind.ends_with(".rbac.authorization.k8s.io") || kind == "ServiceAccount" ||
         (kind == "Secret" && StringAt(live, "type") == "kubernetes.io/service-account-token");
}

absl::Status CheckNoLockOut(const Json& live, const v1::Grants& grants) {
  if (std::ranges::count(grants.groups(), "system:masters") > 0) return absl::OkStatus();
  std::vector<Json> lost_roles;
  if (IsBinding(live) && BindsCaller(live, grants)) lost_roles.push_back(At(live, "roleRef"));
  std::vector<Json> kept_roles;
  // Rules are not compared. The caller is safe with a binding that it has just applied, one for
  // the same role, or one for everything.
  bool provided_for = false;
  for (const v1::Grants::Binding& each : grants.bindings()) {
    const Json binding = ParseJson(each.object()).value_or(Json());
    if (!BindsCaller(binding, grants)) continue;
    const bool ends = EndsWith(binding, live);
    (ends ? lost_roles : kept_roles).push_back(At(binding, "roleRef"));
    const bool for_everything = StringAt(binding, "roleRef", "name") == "cluster-admin";
    provided_for = provided_for || (!ends && (each.wanted() || for_everything));
  }
  const auto is_kept = [&](const Json& role) { return std::ranges::count(kept_roles, role) > 0; };
  const bool keeps_rights = provided_for || std::ranges::all_of(lost_roles, is_kept);
  if (keeps_rights && !IsCallersLogin(live, grants)) return absl::OkStatus();
  return WithReason(absl::FailedPreconditionError(absl::StrCat(
                        "deleting it would lock out ", grants.username(),
                        ", as whom this runs; apply its successor with it, ", kByHand)),
                    "LockOut");
}

}  // namespace lockstep::naming
