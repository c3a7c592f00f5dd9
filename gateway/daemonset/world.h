#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "gateway/core/runtime.h"
#include "gateway/daemonset/children.h"
#include "gateway/daemonset/inputs.h"
#include "gateway/daemonset/node.h"

namespace lockstep::gateway::daemonset {

// The cluster as a set sees it, through the gateway's caches. Thread-safe.
class World {
 public:
  explicit World(Runtime& runtime) : runtime(runtime) {}

  Children ChildrenOn(const Custom& set, const std::string& node,
                      std::optional<SavedPod> saved) const;
  // Every node that exists, or that the set has a child for. A name may repeat.
  std::vector<std::string> NodesOf(const Custom& set) const;
  // The first pod that refers to `version` and has not ended, or null.
  std::shared_ptr<const Pod> UserOf(const Version& version) const;

  // Makes the state Secret if there is none.
  absl::StatusOr<Inputs> ReadInputs(std::shared_ptr<const Custom> set) const;
  absl::Status WriteState(const Custom& set, const State& state) const;

  kube::Cache<Config>& CacheOf(const kube::Resource& config) const {
    return &config == &kube::kSecrets ? runtime.secrets() : runtime.config_maps();
  }

  Runtime& runtime;
  kube::Cache<Custom>& sets = runtime.Watch<Custom>(kube::kConfiguredDaemonSets);
  kube::Cache<Node>& nodes = runtime.Watch<Node>(kube::kNodes);
  kube::Cache<Job>& jobs = runtime.Watch<Job>(kube::kJobs);

 private:
  absl::StatusOr<State> ReadState(const Custom& set) const;
  bool IsRestorable(const kube::Key& child, const Children& children) const;
};

// The manifest of a Secret in which a set keeps something of its own. `data` is in base64.
Json OwnSecret(const Custom& set, const kube::Key& key, Json data);

// The error for an object that has one of our names and is not ours.
absl::Status NameTaken(const kube::Resource& resource, const kube::Key& key);

}  // namespace lockstep::gateway::daemonset
