#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/hash/hash.h"
#include "absl/synchronization/mutex.h"
#include "lib/kube/object.h"

namespace lockstep::kube {

// Null stands for absent. Both are never null, and never two objects with different UIDs.
struct Change {
  ObjectPtr before;
  ObjectPtr after;
};
using Changes = std::vector<Change>;

// The known objects of one resource type. Thread-safe.
//
// It has two sources: watches, and the answers to our own requests. Whichever is newer wins, so a
// reader sees its own writes at once and never sees an object go back in time. That replaces the
// "expectations" of Kubernetes' own controllers.
//
// A scope is the namespace that one watch covers, or "" for all.
class Store {
 public:
  // From a watch. BeginList() precedes the request whose result goes to Replace().
  void BeginList(const std::string& scope);
  Changes Replace(const std::string& scope, const std::vector<ObjectPtr>& objects,
                  const std::string& version);
  Changes Update(const std::string& scope, const ObjectPtr& object);
  Changes Remove(const std::string& scope, const Object& object);

  // From an answer: the object is now like this, or it is gone.
  Changes Record(const ObjectPtr& object);
  Changes Forget(const Object& object);
  // For a store without a watch. It replaces any object with that key.
  Changes Add(const ObjectPtr& object);

  ObjectPtr Get(const Key& key) const;
  // Sorted by key.
  std::vector<ObjectPtr> Find(const std::string& term) const;
  std::vector<ObjectPtr> All() const;

 private:
  // A set's element, which is found by its object's key. All else may change in place.
  struct Entry {
    bool IsSupersededBy(const Object& other) const;

    mutable ObjectPtr object;
    // We saw it go, but the watch has not. Its late events must not bring it back.
    mutable bool gone = false;
    // Learned from an answer since the current list began, so that list may be older.
    mutable bool ahead = false;
  };
  // Hashes and compares entries and keys alike, so that no key is kept twice.
  struct ByKey {
    using is_transparent = void;
    static const Key* Of(const Key& key) { return &key; }
    static const Key* Of(const Entry& entry) { return &entry.object->key; }
    size_t operator()(const auto& each) const { return absl::HashOf(*Of(each)); }
    bool operator()(const auto& a, const auto& b) const { return *Of(a) == *Of(b); }
  };
  // Stands for a term, in a fifth of its memory. It is cryptographic, since users choose the names
  // in a term, and a collision would pass one's object off as another's.
  using Digest = std::array<uint64_t, 2>;
  static Digest DigestOf(const std::string& term);

  void Put(const ObjectPtr& object, bool ahead, Changes& changes)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void Hide(const Entry& entry, Changes& changes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void Unindex(const Object& object) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  mutable absl::Mutex mu_;
  absl::flat_hash_set<Entry, ByKey, ByKey> entries_ ABSL_GUARDED_BY(mu_);
  // Holds exactly the terms of the entries that are not gone.
  absl::btree_set<std::pair<Digest, const Object*>> index_ ABSL_GUARDED_BY(mu_);
  // How far each scope's watch has come.
  absl::flat_hash_map<std::string, std::string> watched_ ABSL_GUARDED_BY(mu_);
};

}  // namespace lockstep::kube
