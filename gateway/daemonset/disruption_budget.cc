#include "gateway/daemonset/disruption_budget.h"

#include <limits>

#include "gateway/core/report.h"
#include "gateway/daemonset/state.h"
#include "lib/base/marks.h"

namespace lockstep::gateway::daemonset {
namespace {

// For pods whose controller has no replica count, Kubernetes understands only a whole minAvailable.
// One that no fleet reaches allows no eviction, not even that of a pod which is not Ready.
Json SpecFor(const kube::Key& set) {
  const Json not_drained = {{"key", preview::kDrained}, {"operator", "DoesNotExist"}};
  return {{"minAvailable", std::numeric_limits<int32_t>::max()},
          {"selector",
           {{"matchLabels", {{marks::kSet, set.name}}},
            {"matchExpressions", Json::array({not_drained})}}}};
}

absl::Status Keep(const Observer& observer, const view::ConfiguredDaemonSet& set,
                  const kube::Key& key, bool wanted) {
  const auto live = observer.budgets.Get(key);
  const bool is_ours = live != nullptr && live->Owner(kube::kConfiguredDaemonSets) == set.key;
  if (!wanted)
    return is_ours && !live->deleting ? observer.budgets.Delete(*live) : absl::OkStatus();
  if (live != nullptr && !is_ours) return NameTaken(kube::kDisruptionBudgets, key);
  const Json spec = SpecFor(set.key);
  if (set.deleting || (is_ours && live->spec == spec && live->controller_uid == set.uid)) {
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(ConfirmMayAdopt(observer.sets, set));
  const Json owners = Json::array({view::ControllerReference(set)});
  if (is_ours) {
    const Json patch = {{{"op", "add"}, {"path", "/spec"}, {"value", spec}},
                        {{"op", "add"}, {"path", "/metadata/ownerReferences"}, {"value", owners}}};
    return observer.budgets.Patch(key, patch).status();
  }
  const Json owner = view::OwnerMark(kube::kConfiguredDaemonSets, set.key.name);
  const absl::Status created = observer.budgets
                                   .Create({{"apiVersion", kube::kDisruptionBudgets.api_version},
                                            {"kind", kube::kDisruptionBudgets.kind},
                                            {"metadata",
                                             {{"namespace", key.ns},
                                              {"name", key.name},
                                              {"labels", {{marks::kSet, set.key.name}}},
                                              {"annotations", {{marks::kOwner, owner}}},
                                              {"ownerReferences", owners}}},
                                            {"spec", spec}})
                                   .status();
  return absl::IsAlreadyExists(created) ? absl::AbortedError("it is not in the cache yet")
                                        : created;
}

}  // namespace

absl::Status KeepDisruptionBudget(const Observer& observer, const view::ConfiguredDaemonSet& set,
                                  bool wanted) {
  const kube::Key key{set.key.ns, set.key.name + "-lockstep"};
  return WithContext(Keep(observer, set, key, wanted), "writing PodDisruptionBudget " + key.name);
}

}  // namespace lockstep::gateway::daemonset
