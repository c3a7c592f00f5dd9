#pragma once

#include <functional>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "lib/kube/client.h"
#include "lib/kube/reflector.h"
#include "lib/kube/store.h"

namespace lockstep::kube {

// A Store, the threads that watch for it, and writes that keep it current. This is the untyped
// part of Cache<T>, which documents the rest.
class Informer {
 public:
  virtual ~Informer() = default;

  // Starts watching the given namespaces, or all if there are none. A later call adds further
  // namespaces, or after Stop() watches all. Calls of Start() and Stop() must not overlap.
  void Start(const std::vector<std::string>& namespaces, const WatchOptions& options = {});

  // Returns once every namespace has been listed, or false on `stop`.
  bool AwaitSync(std::stop_token stop);

  // Whether a watch that is still running has listed this namespace.
  bool HasSynced(const std::string& ns) const;

  // Returns once no handler is running or will run for a watch event.
  void Stop();

  // Before Start() only. As Cache::OnChange(), for a handler that needs no type.
  void OnAdded(std::function<void(const Key& key)> handler);

  // Deletes exactly this object, by its UID. It is no error if it is already gone.
  absl::Status Delete(const Object& object, DeleteOptions options = {});

  absl::StatusOr<ObjectPtr> PatchObject(const Key& key, const Json& patch,
                                        const WriteOptions& options = {}) {
    return Record(client_.Patch(resource_, key, patch, options));
  }

  // For a cache that does not watch: adds an object that was read in some other way.
  void Add(Json manifest) { Notify(store_.Add(parse_(std::move(manifest)))); }

  const Resource& resource() const { return resource_; }

 protected:
  Informer(Client client, Resource resource, std::function<ObjectPtr(Json)> parse);

  absl::StatusOr<ObjectPtr> Record(absl::StatusOr<Json> answer);
  absl::StatusOr<ObjectPtr> RefreshObject(const Key& key);

  const Client client_;
  const Resource resource_;
  Store store_;
  std::vector<std::function<void(const Change&)>> handlers_;

 private:
  void Notify(const Changes& changes) const;

  const std::function<ObjectPtr(Json)> parse_;
  mutable absl::Mutex mu_;
  // The namespace of each watch, or "" for all, is in one of these.
  absl::flat_hash_set<std::string> unlisted_ ABSL_GUARDED_BY(mu_);
  absl::flat_hash_set<std::string> listed_ ABSL_GUARDED_BY(mu_);
  std::vector<std::jthread> watchers_;
};

}  // namespace lockstep::kube
