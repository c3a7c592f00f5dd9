#include "gateway/daemonset/evidence.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/base/marks.h"
#include "lib/base/status.h"
#include "lib/kube/consumers.h"
#include "lib/preview/observe.h"

namespace lockstep::gateway::daemonset {

absl::StatusOr<ConfirmedGrounds> ConfirmedGrounds::OfNode(const Observer& observer,
                                                          const std::string& node,
                                                          const preview::Node* planned_with) {
  ASSIGN_OR_RETURN(const auto live, observer.nodes.Refresh({.name = node}));
  if (preview::SameNode(live.get(), planned_with)) return ConfirmedGrounds();
  return absl::AbortedError("the Node has changed");
}

absl::StatusOr<ConfirmedGrounds> ConfirmedGrounds::OfSet(const Observer& observer,
                                                         const view::ConfiguredDaemonSet& set,
                                                         const std::string& node) {
  ASSIGN_OR_RETURN(const auto live, observer.sets.Refresh(set.key));
  if (live != nullptr && live->uid == set.uid) {
    const bool is_deleted = live->deleting && !live->IsOrphaning();
    const bool revokes = std::ranges::count(live->spec.revoked_nodes, node) > 0;
    if (is_deleted || revokes) return ConfirmedGrounds();
  }
  return absl::AbortedError("the set has changed");
}

absl::StatusOr<ConfirmedGrounds> ConfirmedGrounds::OfEndedPod(const Observer& observer,
                                                              const view::Pod& pod) {
  ASSIGN_OR_RETURN(const auto live, observer.caches.pods.Refresh(pod.key));
  if (live != nullptr && live->uid == pod.uid && live->finished) return ConfirmedGrounds();
  return absl::AbortedError("the pod has changed");
}

absl::StatusOr<std::vector<ConfigUsers::Answer>> ConfigUsers::Check(
    const std::string& node, const std::vector<preview::Version>& versions) {
  std::vector<Answer> answers;
  if (versions.empty()) return answers;
  RETURN_IF_ERROR(observer_.caches.pods.Refresh(preview::ChildKey(set_, node)).status());
  std::call_once(read_, [this] { status_ = Read(); });
  RETURN_IF_ERROR(status_);
  for (const preview::Version& version : versions) {
    if (const auto pod = preview::PodUsing(observer_.caches, version)) {
      answers.emplace_back("Pod/" + pod->key.name);
    } else if (const auto user = users_.find(version.Reference()); user != users_.end()) {
      answers.emplace_back(user->second);
    } else {
      answers.emplace_back(UnusedVersion(version));
    }
  }
  return answers;
}

absl::Status ConfigUsers::Read() {
  const std::string own_label = view::OwnerMark(kube::kConfiguredDaemonSets, set_.name);
  const auto note = [&](const kube::Consumer& consumer) {
    // The set's own drain Job outlives the configs, since it is the record of the drain.
    if (consumer.role == kube::Consumer::Role::kHistory || consumer.controller == own_label) return;
    for (const manifest::Reference& reference : consumer.references) {
      users_.try_emplace(reference, consumer.Label());
    }
  };
  const kube::ListOptions not_children{
      .ns = set_.ns, .label_selector = absl::StrCat(marks::kSet, "!=", set_.name)};
  RETURN_IF_ERROR(kube::ForEachWorkload(observer_.runtime.client(), not_children, note));
  return kube::ForEachPod(observer_.runtime.client(), not_children, note);
}

}  // namespace lockstep::gateway::daemonset
