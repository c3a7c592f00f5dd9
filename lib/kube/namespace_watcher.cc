#include "lib/kube/namespace_watcher.h"

#include "lib/base/log.h"

namespace lockstep::kube {

bool NamespaceWatcher::IsSynced(const std::string& ns) const {
  const absl::ReaderMutexLock lock(mu_);
  return synced_.contains(ns) || synced_.contains("");
}

bool NamespaceWatcher::Watch(const std::string& ns) {
  if (IsSynced(ns)) return true;
  const absl::MutexLock starting(starting_);
  if (IsSynced(ns)) return true;
  if (stop_.stop_requested()) return false;

  const bool watches_all = ++started_ > kMaxNamespaces;
  const std::string scope = watches_all ? "" : ns;
  for (Informer* cache : caches_) {
    // Of two watches of one object, the slower could bring it back after the other saw it go.
    if (watches_all) cache->Stop();
    cache->Start({scope}, options_);
  }
  for (Informer* cache : caches_) {
    if (!cache->AwaitSync(stop_)) return false;
  }
  log::Info("watching", {{"namespace", watches_all ? "all" : ns}});
  const absl::MutexLock lock(mu_);
  synced_.insert(scope);
  return true;
}

}  // namespace lockstep::kube
