// The first step of a reconcile: reads a set's inputs, and what it has on each node.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "gateway/core/runtime.h"
#include "lib/preview/children.h"
#include "lib/preview/inputs.h"
#include "lib/preview/node.h"

namespace lockstep::gateway::daemonset {

// The cluster as a set sees it, through the gateway's caches. Thread-safe.
class Observer {
 public:
  explicit Observer(Runtime& runtime) : runtime(runtime) {}

  preview::Children ChildrenOn(const view::ConfiguredDaemonSet& set, const std::string& node,
                               std::optional<preview::SavedPod> saved) const;
  // Every node that exists, or that the set has a child for. A name may repeat.
  std::vector<std::string> NodesOf(const view::ConfiguredDaemonSet& set) const;
  // The first pod that refers to `version` and has not ended, or null.
  std::shared_ptr<const view::Pod> UserOf(const preview::Version& version) const;

  // Makes the state Secret if there is none.
  absl::StatusOr<preview::Inputs> ReadInputs(
      std::shared_ptr<const view::ConfiguredDaemonSet> set) const;
  absl::Status WriteState(const view::ConfiguredDaemonSet& set, const preview::State& state) const;

  kube::Cache<view::Config>& CacheOf(const kube::Resource& config) const {
    return &config == &kube::kSecrets ? runtime.secrets() : runtime.config_maps();
  }

  Runtime& runtime;
  kube::Cache<view::ConfiguredDaemonSet>& sets =
      runtime.Watch<view::ConfiguredDaemonSet>(kube::kConfiguredDaemonSets);
  kube::Cache<preview::Node>& nodes = runtime.Watch<preview::Node>(kube::kNodes);
  kube::Cache<preview::Job>& jobs = runtime.Watch<preview::Job>(kube::kJobs);

 private:
  absl::StatusOr<preview::State> ReadState(const view::ConfiguredDaemonSet& set) const;
  bool IsRestorable(const kube::Key& child, const preview::Children& children) const;
};

// The manifest of a Secret in which a set keeps something of its own. `data` is in base64.
Json OwnSecret(const view::ConfiguredDaemonSet& set, const kube::Key& key, Json data);

// The error for an object that has one of our names and is not ours.
absl::Status NameTaken(const kube::Resource& resource, const kube::Key& key);

}  // namespace lockstep::gateway::daemonset
