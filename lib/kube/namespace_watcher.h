// Watches pods, Secrets and the like only in the namespaces where they are needed, so that the rest
// of a large shared cluster costs nothing.
#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "lib/kube/informer.h"

namespace lockstep::kube {

// Thread-safe. A namespace stays watched until the caches are stopped.
class NamespaceWatcher {
 public:
  // Each namespace takes a thread and a connection for every cache. With more than this many, each
  // cache has one watch of the whole cluster instead.
  static constexpr size_t kMaxNamespaces = 20;

  // The caches must outlive it, and nothing else may start them.
  NamespaceWatcher(std::vector<Informer*> caches, WatchOptions options, std::stop_token stop)
      : caches_(std::move(caches)), options_(options), stop_(std::move(stop)) {}

  // Returns once every cache holds the objects of `ns`, or false after `stop`. A cache's handler
  // must not call it.
  bool Watch(const std::string& ns);

 private:
  bool IsSynced(const std::string& ns) const;

  const std::vector<Informer*> caches_;
  const WatchOptions options_;
  const std::stop_token stop_;

  // Held while the caches start. A namespace that is synced already does not wait for it.
  absl::Mutex starting_;
  size_t started_ ABSL_GUARDED_BY(starting_) = 0;
  mutable absl::Mutex mu_;
  // "" stands for all.
  absl::flat_hash_set<std::string> synced_ ABSL_GUARDED_BY(mu_);
};

}  // namespace lockstep::kube
