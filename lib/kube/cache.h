#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "lib/base/status.h"
#include "lib/kube/informer.h"

namespace lockstep::kube {

// The watched objects of one resource, each kept as a T made from its manifest. Thread-safe once
// started. Writes made through it show in it at once, without waiting for the watch.
template <std::derived_from<Object> T>
class Cache : public Informer {
 public:
  using Ptr = std::shared_ptr<const T>;

  Cache(const Client& client, Resource resource)
      : Informer(client.Without(T::kUnread), std::move(resource),
                 [](Json&& manifest) { return std::make_shared<const T>(std::move(manifest)); }) {}

  // Before Start() only. `handler` runs after the cache has changed, on the watch's thread or a
  // writer's, so it should only queue keys. One of its arguments may be null, for absent.
  void OnChange(std::function<void(const T* before, const T* after)> handler) {
    handlers_.push_back([handler = std::move(handler)](const Change& change) {
      handler(static_cast<const T*>(change.before.get()),
              static_cast<const T*>(change.after.get()));
    });
  }

  // Like OnChange(), for the common handler that treats both states alike.
  void OnTouch(std::function<void(const T& object)> handler) {
    OnChange([handler = std::move(handler)](const T* before, const T* after) {
      if (before != nullptr) handler(*before);
      if (after != nullptr) handler(*after);
    });
  }

  // Null if absent, as far as the cache knows.
  Ptr Get(const Key& key) const { return Typed(store_.Get(key)); }
  // The objects with this among their IndexTerms(), sorted by key.
  std::vector<Ptr> Find(const std::string& term) const { return Typed(store_.Find(term)); }
  std::vector<Ptr> All() const { return Typed(store_.All()); }

  // A live read. Null if the server says that the object is absent.
  absl::StatusOr<Ptr> Refresh(const Key& key) { return Typed(RefreshObject(key)); }

  absl::StatusOr<Ptr> Create(const Json& manifest) {
    return Typed(Record(client_.Create(resource_, manifest)));
  }
  absl::StatusOr<Ptr> Patch(const Key& key, const Json& patch, const WriteOptions& options = {}) {
    return Typed(PatchObject(key, patch, options));
  }

 private:
  static Ptr Typed(const ObjectPtr& object) { return std::static_pointer_cast<const T>(object); }
  static absl::StatusOr<Ptr> Typed(const absl::StatusOr<ObjectPtr>& object) {
    RETURN_IF_ERROR(object.status());
    return Typed(*object);
  }
  static std::vector<Ptr> Typed(const std::vector<ObjectPtr>& objects) {
    std::vector<Ptr> typed;
    typed.reserve(objects.size());
    for (const ObjectPtr& object : objects) typed.push_back(Typed(object));
    return typed;
  }
};

}  // namespace lockstep::kube
