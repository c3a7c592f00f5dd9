#include "gateway/daemonset/observe.h"

#include "gateway/core/config_data.h"
#include "lib/apply/discovery.h"
#include "lib/manifest/state.h"
#include "lib/preview/observe.h"

namespace lockstep::gateway::daemonset {

DisruptionBudget::DisruptionBudget(const Json& manifest)
    : Marked(manifest), spec(Owner(kube::kConfiguredDaemonSets) ? At(manifest, "spec") : Json()) {}

std::vector<std::string> Observer::NodesOf(const kube::Key& set) const {
  std::vector<std::string> names = preview::NodesWithChildren(caches, set);
  for (const auto& node : nodes.All()) names.push_back(node->key.name);
  return names;
}

absl::StatusOr<preview::Source> CachedSources::Read(const std::string& node,
                                                    const kube::Resource& resource,
                                                    const kube::Key& key) const {
  Note(node, resource, key);
  const auto cached = observer_.caches.Of(resource).Get(key);
  if (cached == nullptr) return preview::SourceNotFound(resource, key);
  ASSIGN_OR_RETURN(auto data, ReadData(observer_.runtime, resource, key));
  return preview::SourceOf(*cached, std::move(data));
}

absl::StatusOr<bool> CachedSources::Exists(const std::string& node, const kube::Resource& resource,
                                           const kube::Key& key) const {
  if (resource.kind == kube::kClaims.kind) {
    ASSIGN_OR_RETURN(const Json claim, observer_.runtime.client().Find(resource, key));
    return !claim.is_null() && !manifest::IsDeleting(claim);
  }
  Note(node, resource, key);
  return observer_.caches.Of(resource).Get(key) != nullptr;
}

absl::StatusOr<bool> CachedSources::IsNamespaced(const std::string& api_version,
                                                 const std::string& kind) const {
  if (const absl::MutexLock lock(mu_); namespaced_.contains({api_version, kind})) return true;
  ASSIGN_OR_RETURN(const kube::Resource resource,
                   apply::Discovery(observer_.runtime.client()).Find(api_version, kind));
  const absl::MutexLock lock(mu_);
  if (resource.namespaced) namespaced_.emplace(api_version, kind);
  return resource.namespaced;
}

// Before the read, so that no change can fall between the two.
void CachedSources::Note(const std::string& node, const kube::Resource& resource,
                         const kube::Key& key) const {
  if (node.empty()) return;
  const absl::MutexLock lock(mu_);
  readers_[view::RefersTo(resource, key)].insert(node);
}

std::set<std::string> CachedSources::TakeReaders(const kube::Resource& resource,
                                                 const kube::Key& key) {
  const absl::MutexLock lock(mu_);
  auto entry = readers_.extract(view::RefersTo(resource, key));
  return entry ? std::move(entry.mapped()) : std::set<std::string>();
}

void CachedSources::ForgetReaders() {
  const absl::MutexLock lock(mu_);
  readers_.clear();
}

}  // namespace lockstep::gateway::daemonset
