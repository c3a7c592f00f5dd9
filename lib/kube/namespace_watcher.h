// Watches pods, Secrets and the like only in the namespaces where they are needed, so that the rest
// of a large shared cluster costs nothing.
#pragma once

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
  NamespaceWatcher(std::vector<Informer*> caches, WatchOptions options)
      : caches_(std::move(caches)), options_(options) {}

  // Starts watching `ns`, unless it is watched. A handler of one of the caches must not call it.
  void Add(const std::string& ns);

  // Whether every cache holds the objects of `ns`. It turns false for a while when the watches of
  // single namespaces give way to those of the whole cluster.
  bool HasSynced(const std::string& ns) const;
  // The same for all that have been added.
  bool AllHaveSynced() const;

 private:
  const std::vector<Informer*> caches_;
  const WatchOptions options_;

  mutable absl::Mutex mu_;
  // It stops growing once it has passed kMaxNamespaces.
  absl::flat_hash_set<std::string> added_ ABSL_GUARDED_BY(mu_);
};

}  // namespace lockstep::kube
