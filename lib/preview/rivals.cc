#include "lib/preview/rivals.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace lockstep::preview {
namespace {

bool Selects(const Workload& workload, const view::ConfiguredDaemonSet& set) {
  return !workload.selector.empty() && FirstUnmet(workload.selector, set.pod_labels) == nullptr;
}

nodes::v1::Rival RivalOf(const kube::Resource& resource, const Workload& workload,
                         const view::ConfiguredDaemonSet& set) {
  nodes::v1::Rival rival;
  rival.set_name(absl::StrCat(resource.kind, "/", workload.key.name));
  rival.set_pod_spec(workload.scheduling);
  rival.set_taken_over(TakesOver(set, workload.pod_labels));
  return rival;
}

}  // namespace

bool TakesOver(const view::ConfiguredDaemonSet& set, const StringMap& labels) {
  return set.take_over && FirstUnmet(*set.take_over, labels) == nullptr;
}

bool IsForeign(const Caches& caches, const view::ConfiguredDaemonSet& set, const view::Pod& pod) {
  const kube::Key child = ChildKey(set.key, pod.destination);
  const bool is_own = pod.Owner(kube::kConfiguredDaemonSets) == set.key && pod.key == child;
  // A drain Job's pod may well have the agent's labels, and is no agent.
  if (is_own || pod.finished || pod.controller.starts_with("Job/")) return false;
  if (set.take_over && TakesOver(set, pod.labels.Unpack())) return true;
  std::string_view name = pod.controller;
  if (!absl::ConsumePrefix(&name, "DaemonSet/")) return false;
  const auto daemon_set = caches.daemon_sets.Get({pod.key.ns, std::string(name)});
  return daemon_set != nullptr && Selects(*daemon_set, set);
}

std::vector<nodes::v1::Rival> RivalsOf(const Caches& caches, const view::ConfiguredDaemonSet& set) {
  std::vector<nodes::v1::Rival> rivals;
  for (const auto& each : caches.daemon_sets.Find(set.key.ns)) {
    if (each->makes_pods && (Selects(*each, set) || TakesOver(set, each->pod_labels))) {
      rivals.push_back(RivalOf(kube::kDaemonSets, *each, set));
    }
  }
  if (!set.take_over) return rivals;
  for (const auto& each : caches.stateful_sets.Find(set.key.ns)) {
    if (!each->makes_pods || !TakesOver(set, each->pod_labels)) continue;
    // There may be one for each node, so those whose pod speaks for them are left out.
    const auto pod = caches.pods.Get({set.key.ns, each->key.name + "-0"});
    if (pod != nullptr && !pod->node_name.empty() && !pod->deleting && !pod->finished) continue;
    rivals.push_back(RivalOf(kube::kStatefulSets, *each, set));
  }
  return rivals;
}

}  // namespace lockstep::preview
