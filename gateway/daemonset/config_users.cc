#include "gateway/daemonset/config_users.h"

#include "absl/strings/str_cat.h"
#include "lib/base/marks.h"
#include "lib/base/status.h"
#include "lib/kube/consumers.h"

namespace lockstep::gateway::daemonset {

absl::StatusOr<std::string> ConfigUsers::UserOf(const preview::Version& version) {
  std::call_once(read_, [this] { status_ = Read(); });
  RETURN_IF_ERROR(status_);
  const auto user = users_.find(version.Reference());
  return user == users_.end() ? "" : user->second;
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
  RETURN_IF_ERROR(kube::ForEachWorkload(client_, not_children, note));
  return kube::ForEachPod(client_, not_children, note);
}

}  // namespace lockstep::gateway::daemonset
