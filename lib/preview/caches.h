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

}  // namespace lockstep::preview
