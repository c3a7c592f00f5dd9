#include "lib/kube/informer.h"

#include "lib/base/status.h"
#include "lib/base/stop.h"

namespace lockstep::kube {
namespace {

// The answer to the write that removes an object still shows that object.
bool IsLastState(const Json& manifest) {
  const Json& metadata = At(manifest, "metadata");
  return IntAt(metadata, "deletionGracePeriodSeconds") == 0 && At(metadata, "finalizers").empty();
}

}  // namespace

Informer::Informer(Client client, Resource resource, std::function<ObjectPtr(Json)> parse)
    : client_(std::move(client)), resource_(std::move(resource)), parse_(std::move(parse)) {}

void Informer::Start(const std::vector<std::string>& namespaces, const WatchOptions& options) {
  absl::flat_hash_set<std::string> scopes(namespaces.begin(), namespaces.end());
  if (scopes.empty() || !resource_.namespaced) scopes = {std::string()};
  {
    const absl::MutexLock lock(mu_);
    unlisted_.insert(scopes.begin(), scopes.end());
  }
  for (const std::string& scope : scopes) {
    const Reflector::Sink sink{.store = &store_,
                               .parse = parse_,
                               .changed = [this](const Changes& changes) { Notify(changes); },
                               .listed =
                                   [this, scope] {
                                     const absl::MutexLock lock(mu_);
                                     if (unlisted_.erase(scope) > 0) listed_.insert(scope);
                                   }};
    watchers_.emplace_back([=, this](std::stop_token stop) {
      Reflector(client_, resource_, scope, sink, options).Run(stop);
    });
  }
}

bool Informer::AwaitSync(std::stop_token stop) {
  const auto wake = WakeOnStop(mu_, stop);
  const auto done = [&]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return unlisted_.empty() || stop.stop_requested();
  };
  const absl::MutexLock lock(mu_, absl::Condition(&done));
  return unlisted_.empty();
}

bool Informer::HasSynced(const std::string& ns) const {
  const absl::ReaderMutexLock lock(mu_);
  return listed_.contains(ns) || listed_.contains("");
}

void Informer::Stop() {
  {
    const absl::MutexLock lock(mu_);
    unlisted_.clear();
    listed_.clear();
  }
  watchers_.clear();
}

void Informer::OnAdded(std::function<void(const Key& key)> handler) {
  handlers_.push_back([handler = std::move(handler)](const Change& change) {
    if (change.before == nullptr) handler(change.after->key);
  });
}

absl::Status Informer::Delete(const Object& object, DeleteOptions options) {
  options.uid = object.uid;
  ASSIGN_OR_RETURN(Json lingering, client_.Delete(resource_, object.key, options));
  if (!lingering.is_null()) return Record(std::move(lingering)).status();
  Notify(store_.Forget(object));
  return absl::OkStatus();
}

absl::StatusOr<ObjectPtr> Informer::Record(absl::StatusOr<Json> answer) {
  RETURN_IF_ERROR(answer.status());
  const bool gone = IsLastState(*answer);
  ObjectPtr object = parse_(*std::move(answer));
  Notify(gone ? store_.Forget(*object) : store_.Record(object));
  return object;
}

absl::StatusOr<ObjectPtr> Informer::RefreshObject(const Key& key) {
  // Taken first: an object that is cached after the read began may be newer than the answer.
  const ObjectPtr cached = store_.Get(key);
  ASSIGN_OR_RETURN(Json live, client_.Find(resource_, key));
  if (!live.is_null()) return Record(std::move(live));
  if (cached != nullptr) Notify(store_.Forget(*cached));
  return ObjectPtr();
}

void Informer::Notify(const Changes& changes) const {
  for (const Change& change : changes) {
    for (const auto& handler : handlers_) handler(change);
  }
}

}  // namespace lockstep::kube
