// The first step of a reconcile: the caches that lib/preview/observe.h reads a set from, and the
// sources that its spec names.
#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "gateway/core/runtime.h"
#include "lib/preview/caches.h"
#include "lib/preview/node.h"
#include "lib/preview/sources.h"

namespace lockstep::gateway::daemonset {

// Only a set's own has a spec.
struct DisruptionBudget : view::Marked {
  explicit DisruptionBudget(const Json& manifest);
  Json spec;
};

// The cluster as all sets see it. Thread-safe.
struct Observer {
  explicit Observer(Runtime& runtime) : runtime(runtime) {}

  // Every node that exists, or that the set has a child for. A name may repeat.
  std::vector<std::string> NodesOf(const kube::Key& set) const;

  Runtime& runtime;
  kube::Cache<view::ConfiguredDaemonSet>& sets =
      runtime.Watch<view::ConfiguredDaemonSet>(kube::kConfiguredDaemonSets);
  kube::Cache<preview::Node>& nodes = runtime.Watch<preview::Node>(kube::kNodes);
  kube::Cache<DisruptionBudget>& budgets =
      runtime.Watch<DisruptionBudget>(kube::kDisruptionBudgets);
  const preview::Caches caches{
      .pods = runtime.pods(),
      .secrets = runtime.secrets(),
      .config_maps = runtime.config_maps(),
      .amqp_users = runtime.amqp_users(),
      .manifest_sets = runtime.manifest_sets(),
      .jobs = runtime.Watch<preview::Job>(kube::kJobs),
      .daemon_sets = runtime.Watch<preview::Workload>(kube::kDaemonSets),
      .stateful_sets = runtime.Watch<preview::Workload>(kube::kStatefulSets)};
};

// One set's sources, read through the caches. It notes which node has asked for which, so that a
// change to one node's source wakes that node alone, and needs no watch of its own.
class CachedSources final : public preview::Sources {
 public:
  explicit CachedSources(const Observer& observer) : observer_(observer) {}

  absl::StatusOr<preview::Source> Read(const std::string& node, const kube::Resource& resource,
                                       const kube::Key& key) const override;
  absl::StatusOr<bool> Exists(const std::string& node, const kube::Resource& resource,
                              const kube::Key& key) const override;
  absl::StatusOr<bool> IsNamespaced(const std::string& api_version,
                                    const std::string& kind) const override;

  // The nodes that have asked for this object since it was last taken. Each asks again in its next
  // plan.
  std::set<std::string> TakeReaders(const kube::Resource& resource, const kube::Key& key);
  // For when every node is about to get a new plan.
  void ForgetReaders();

 private:
  void Note(const std::string& node, const kube::Resource& resource, const kube::Key& key) const;

  const Observer& observer_;
  mutable absl::Mutex mu_;
  // By view::RefersTo().
  mutable absl::flat_hash_map<std::string, std::set<std::string>> readers_ ABSL_GUARDED_BY(mu_);
  // The API versions and kinds that are known to be namespaced.
  mutable std::set<std::pair<std::string, std::string>> namespaced_ ABSL_GUARDED_BY(mu_);
};

}  // namespace lockstep::gateway::daemonset
