#include "gateway/daemonset/saved_pod_store.h"

#include <algorithm>

#include "gateway/core/report.h"
#include "gateway/daemonset/state.h"
#include "lib/view/saved_holds.h"

namespace lockstep::gateway::daemonset {
namespace {

// A JSON patch, since a merge patch would have to name each key that goes.
Json PatchTo(const Json& secret, const std::string& resource_version, bool adopt) {
  Json patch = Json::array();
  const auto put = [&](const Json::json_pointer& path, const Json& value) {
    patch.push_back({{"op", "add"}, {"path", path.to_string()}, {"value", value}});
  };
  const Json::json_pointer metadata("/metadata");
  put(metadata / "resourceVersion", resource_version);
  for (const auto& path :
       {Json::json_pointer("/data"), metadata / "annotations" / view::kSavedHolds}) {
    put(path, secret[path]);
  }
  if (adopt) put(metadata / "ownerReferences", At(secret, "metadata", "ownerReferences"));
  return patch;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> SavedPodStore::Load(const Observer& observer,
                                                             const view::ConfiguredDaemonSet& set) {
  if (std::exchange(set_uid_, set.uid) != set.uid) {
    page_of_.clear();
    pages_.clear();
  }
  for (auto& [name, page] : pages_) {
    const bool deleted = !page.resource_version.empty() &&
                         observer.runtime.secrets().Get({set.key.ns, name}) == nullptr;
    if (deleted) page = {.content = std::move(page.content), .dirty = true};
  }
  std::vector<std::string> learned;
  for (const auto& cached : observer.runtime.secrets().Find(view::SavedPodsOf(set.key))) {
    Page& page = pages_[cached->key.name];
    const bool is_current = !page.resource_version.empty() &&
                            !kube::IsOlder(page.resource_version, cached->resource_version);
    if (is_current) continue;
    ASSIGN_OR_RETURN(const Json live, observer.runtime.client().Find(kube::kSecrets, cached->key));
    if (live.is_null()) continue;
    Merge(preview::SavedPodPage::FromData(*view::DecodeData(live)), page, learned);
    page.resource_version = StringAt(live, "metadata", "resourceVersion");
    if (view::Marked(live).controller_uid != set.uid && !set.deleting) page.dirty = true;
  }
  return learned;
}

void SavedPodStore::Merge(const preview::SavedPodPage& stored, Page& page,
                          std::vector<std::string>& learned) {
  for (const std::string& node : stored.Nodes()) {
    if (!page_of_.contains(node) && AddTo(page, node, *stored.Get(node))) learned.push_back(node);
  }
  page.dirty = page.content.Data() != stored.Data();
}

bool SavedPodStore::NeedsFlush() const {
  return std::ranges::any_of(pages_, [](const auto& entry) { return entry.second.dirty; });
}

absl::Status SavedPodStore::Flush(const Observer& observer, const view::ConfiguredDaemonSet& set) {
  for (auto& [name, page] : pages_) {
    if (!page.dirty) continue;
    RETURN_IF_ERROR(WithContext(Write(observer, set, name, page), "saving pods in Secret " + name));
    page.dirty = false;
  }
  return absl::OkStatus();
}

absl::Status SavedPodStore::Write(const Observer& observer, const view::ConfiguredDaemonSet& set,
                                  const std::string& name, Page& page) {
  kube::Cache<view::Config>& secrets = observer.runtime.secrets();
  const kube::Key key{set.key.ns, name};
  Json secret = OwnSecret(set, key, view::EncodeData(page.content.Data()));
  secret["metadata"]["annotations"][view::kSavedHolds] = page.content.Holds();

  const auto cached = secrets.Get(key);
  if (cached != nullptr && cached->Owner(kube::kConfiguredDaemonSets) != set.key) {
    return NameTaken(kube::kSecrets, key);
  }
  const bool is_orphaned = cached != nullptr && cached->controller_uid.empty();
  if (is_orphaned && set.deleting) return absl::OkStatus();
  absl::StatusOr<std::shared_ptr<const view::Config>> written;
  if (cached != nullptr && !page.resource_version.empty()) {
    // A Secret that the garbage collector has orphaned must not get its owner back.
    const bool adopt = cached->controller_uid != set.uid && !set.deleting;
    if (adopt) RETURN_IF_ERROR(ConfirmMayAdopt(observer.sets, set));
    written = secrets.Patch(key, PatchTo(secret, page.resource_version, adopt));
  } else if (set.deleting) {
    // No pod will come back, and the namespace may accept no new object.
    return absl::OkStatus();
  } else {
    written = secrets.Create(secret);
  }
  const absl::Status& status = written.status();
  if (absl::IsAlreadyExists(status) || absl::IsNotFound(status) || absl::IsAborted(status)) {
    RETURN_IF_ERROR(secrets.Refresh(key).status());
    return absl::AbortedError("it has changed");
  }
  RETURN_IF_ERROR(status);
  page.resource_version = (*written)->resource_version;
  return absl::OkStatus();
}

std::optional<preview::SavedPod> SavedPodStore::Get(const std::string& node) const {
  const auto page = page_of_.find(node);
  return page == page_of_.end() ? std::nullopt : page->second->content.Get(node);
}

void SavedPodStore::Put(const kube::Key& set, const std::string& node,
                        const preview::SavedPod& pod) {
  const auto known = page_of_.find(node);
  Page* const own_page = known == page_of_.end() ? nullptr : known->second;
  Erase(node);
  if (own_page != nullptr && AddTo(*own_page, node, pod)) return;
  for (int number = 0;; ++number) {
    const auto [page, is_new] =
        pages_.try_emplace(preview::SavedPodPage::SecretName(set.name, number));
    if (AddTo(page->second, node, pod)) return;
    if (!is_new) continue;
    pages_.erase(page);
    return;
  }
}

bool SavedPodStore::AddTo(Page& page, const std::string& node, const preview::SavedPod& pod) {
  if (!page.content.Add(node, pod)) return false;
  page.dirty = true;
  page_of_[node] = &page;
  return true;
}

void SavedPodStore::Erase(const std::string& node) {
  if (const auto page = page_of_.extract(node)) {
    page.mapped()->content.Erase(node);
    page.mapped()->dirty = true;
  }
}

}  // namespace lockstep::gateway::daemonset
