#include "lib/kube/store.h"

#include <algorithm>
#include <cstring>

#include "lib/base/crypto.h"

namespace lockstep::kube {
namespace {

bool InScope(const Key& key, const std::string& scope) { return scope.empty() || key.ns == scope; }

std::vector<ObjectPtr> Sorted(std::vector<ObjectPtr> objects) {
  std::ranges::sort(objects, {}, [](const ObjectPtr& object) -> const Key& { return object->key; });
  return objects;
}

}  // namespace

void Store::BeginList(const std::string& scope) {
  const absl::MutexLock lock(mu_);
  for (const Entry& entry : entries_) {
    if (InScope(entry.object->key, scope)) entry.ahead = false;
  }
}

Changes Store::Replace(const std::string& scope, const std::vector<ObjectPtr>& objects,
                       const std::string& version) {
  const absl::MutexLock lock(mu_);
  const auto outruns_list = [&](const Entry& entry) {
    return entry.ahead && IsOlder(version, entry.object->resource_version);
  };
  Changes changes;
  absl::flat_hash_set<Key> listed;
  for (const ObjectPtr& object : objects) {
    listed.insert(object->key);
    if (const auto known = entries_.find(object->key); known != entries_.end()) {
      const Entry& entry = *known;
      const bool same = entry.object->uid == object->uid;
      const bool unchanged = same && entry.object->resource_version == object->resource_version;
      if (outruns_list(entry) || (entry.gone ? same && entry.ahead : unchanged)) continue;
    }
    Put(object, /*ahead=*/false, changes);
  }
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto current = next++;
    const Entry& entry = *current;
    const Key& key = entry.object->key;
    if (!InScope(key, scope) || listed.contains(key) || outruns_list(entry)) continue;
    Hide(entry, changes);
    entries_.erase(current);
  }
  // A watch of all namespaces takes the place of those of single ones.
  if (scope.empty()) watched_.clear();
  watched_[scope] = version;
  return changes;
}

Changes Store::Update(const std::string& scope, const ObjectPtr& object) {
  const absl::MutexLock lock(mu_);
  watched_[scope] = object->resource_version;
  Changes changes;
  const auto known = entries_.find(object->key);
  if (known == entries_.end() || known->IsSupersededBy(*object)) {
    Put(object, /*ahead=*/false, changes);
  }
  return changes;
}

Changes Store::Remove(const std::string& scope, const Object& object) {
  const absl::MutexLock lock(mu_);
  watched_[scope] = object.resource_version;
  Changes changes;
  const auto known = entries_.find(object.key);
  if (known != entries_.end() && known->object->uid == object.uid) {
    Hide(*known, changes);
    entries_.erase(known);
  }
  return changes;
}

Changes Store::Add(const ObjectPtr& object) {
  const absl::MutexLock lock(mu_);
  Changes changes;
  Put(object, /*ahead=*/false, changes);
  return changes;
}

Changes Store::Record(const ObjectPtr& object) {
  const absl::MutexLock lock(mu_);
  Changes changes;
  auto watch = watched_.find(object->key.ns);
  if (watch == watched_.end()) watch = watched_.find("");
  // No watch would ever correct the entry; or the watch is past it, and may have seen it go.
  if (watch == watched_.end() || !IsOlder(watch->second, object->resource_version)) return changes;
  const auto known = entries_.find(object->key);
  if (known == entries_.end() || known->IsSupersededBy(*object)) {
    Put(object, /*ahead=*/true, changes);
  }
  return changes;
}

Changes Store::Forget(const Object& object) {
  const absl::MutexLock lock(mu_);
  Changes changes;
  const auto known = entries_.find(object.key);
  if (known != entries_.end() && known->object->uid == object.uid) {
    Hide(*known, changes);
    known->ahead = true;
  }
  return changes;
}

ObjectPtr Store::Get(const Key& key) const {
  const absl::ReaderMutexLock lock(mu_);
  const auto known = entries_.find(key);
  return known == entries_.end() || known->gone ? nullptr : known->object;
}

std::vector<ObjectPtr> Store::Find(const std::string& term) const {
  const Digest digest = DigestOf(term);
  const absl::ReaderMutexLock lock(mu_);
  std::vector<ObjectPtr> objects;
  for (auto match = index_.lower_bound({digest, nullptr});
       match != index_.end() && match->first == digest; ++match) {
    objects.push_back(entries_.find(match->second->key)->object);
  }
  return Sorted(std::move(objects));
}

std::vector<ObjectPtr> Store::All() const {
  const absl::ReaderMutexLock lock(mu_);
  std::vector<ObjectPtr> objects;
  for (const Entry& entry : entries_) {
    if (!entry.gone) objects.push_back(entry.object);
  }
  return Sorted(std::move(objects));
}

bool Store::Entry::IsSupersededBy(const Object& other) const {
  return IsOlder(object->resource_version, other.resource_version) &&
         !(gone && object->uid == other.uid);
}

Store::Digest Store::DigestOf(const std::string& term) {
  Digest digest;
  std::memcpy(digest.data(), Sha256(term).data(), sizeof(digest));
  return digest;
}

void Store::Put(const ObjectPtr& object, bool ahead, Changes& changes) {
  // A new entry starts as gone, since nothing of it is indexed.
  const Entry& entry = *entries_.insert({.object = object, .gone = true}).first;
  if (entry.object->uid != object->uid) Hide(entry, changes);
  const ObjectPtr before = entry.gone ? nullptr : entry.object;
  if (before != nullptr) Unindex(*before);
  entry.object = object;
  entry.gone = false;
  entry.ahead = ahead;
  for (const std::string& term : object->IndexTerms()) index_.emplace(DigestOf(term), object.get());
  changes.push_back({before, object});
}

void Store::Hide(const Entry& entry, Changes& changes) {
  if (std::exchange(entry.gone, true)) return;
  Unindex(*entry.object);
  changes.push_back({entry.object, nullptr});
}

void Store::Unindex(const Object& object) {
  for (const std::string& term : object.IndexTerms()) index_.erase({DigestOf(term), &object});
}

}  // namespace lockstep::kube
