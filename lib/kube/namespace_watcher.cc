#include "lib/kube/namespace_watcher.h"

#include <algorithm>

#include "lib/base/log.h"

namespace lockstep::kube {

void NamespaceWatcher::Add(const std::string& ns) {
  const absl::MutexLock lock(mu_);
  if (added_.size() > kMaxNamespaces || !added_.insert(ns).second) return;
  const bool watches_all = added_.size() > kMaxNamespaces;
  log::Info("watching", {{"namespace", watches_all ? "all" : ns}});
  for (Informer* cache : caches_) {
    // Of two watches of one object, the slower could bring it back after the other saw it go.
    if (watches_all) cache->Stop();
  }
  for (Informer* cache : caches_) cache->Start({watches_all ? "" : ns}, options_);
}

bool NamespaceWatcher::HasSynced(const std::string& ns) const {
  return std::ranges::all_of(caches_, [&](const Informer* cache) { return cache->HasSynced(ns); });
}

bool NamespaceWatcher::AllHaveSynced() const {
  const absl::MutexLock lock(mu_);
  return std::ranges::all_of(added_, [this](const std::string& ns) { return HasSynced(ns); });
}

}  // namespace lockstep::kube
