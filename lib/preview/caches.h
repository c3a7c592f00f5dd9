// The objects that a preview starts from. The gateway's caches follow the cluster by watches, and
// the CLI fills its own from what it has read.
#pragma once

#include <string>
#include <vector>

#include "lib/kube/cache.h"
#include "lib/manifest/selector.h"
#include "lib/preview/children.h"
#include "lib/view/resources.h"

namespace lockstep::preview {

// A DaemonSet or StatefulSet. Its one index term is its namespace.
struct Workload : kube::Object {
  explicit Workload(const Json& manifest);
  std::vector<std::string> IndexTerms() const override { return {key.ns}; }

  manifest::Selector selector;
  StringMap pod_labels;
  // As in Rival.pod_spec.
  std::string scheduling;
  // It is not being deleted, or scaled to zero.
  bool makes_pods;
};

struct Caches {
  // kSecrets or kConfigMaps.
  kube::Cache<view::Config>& Of(const kube::Resource& config) const {
    return config.kind == kube::kSecrets.kind ? secrets : config_maps;
  }

  kube::Cache<view::Pod>& pods;
  kube::Cache<view::Config>& secrets;
  kube::Cache<view::Config>& config_maps;
  kube::Cache<view::AmqpUser>& amqp_users;
  kube::Cache<view::ManifestSet>& manifest_sets;
  kube::Cache<Job>& jobs;
  kube::Cache<Workload>& daemon_sets;
  kube::Cache<Workload>& stateful_sets;
};

// Caches that watch nothing, and start empty. `client` must outlive them.
struct OwnCaches {
  explicit OwnCaches(const kube::Client& client) : client(client) {}

  const kube::Client& client;
  kube::Cache<view::Pod> pods{client, kube::kPods};
  kube::Cache<view::Config> secrets{client, kube::kSecrets};
  kube::Cache<view::Config> config_maps{client, kube::kConfigMaps};
  kube::Cache<view::AmqpUser> amqp_users{client, kube::kAmqpUsers};
  kube::Cache<view::ManifestSet> manifest_sets{client, kube::kManifestSets};
  kube::Cache<Job> jobs{client, kube::kJobs};
  kube::Cache<Workload> daemon_sets{client, kube::kDaemonSets};
  kube::Cache<Workload> stateful_sets{client, kube::kStatefulSets};
  const Caches caches{pods,          secrets, config_maps, amqp_users,
                      manifest_sets, jobs,    daemon_sets, stateful_sets};
};

}  // namespace lockstep::preview
