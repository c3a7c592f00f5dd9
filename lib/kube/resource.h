// Naming things on an API server.
#pragma once

#include <compare>
#include <string>
#include <utility>

#include "lib/base/json.h"

namespace lockstep::kube {

// An object's identity within its resource.
struct Key {
  // Empty for a cluster-scoped object.
  std::string ns;
  std::string name;

  static Key Of(const Json& manifest) {
    return {StringAt(manifest, "metadata", "namespace"), StringAt(manifest, "metadata", "name")};
  }
  std::string ToString() const { return ns.empty() ? name : ns + "/" + name; }

  auto operator<=>(const Key&) const = default;
  template <typename H>
  friend H AbslHashValue(H hash, const Key& key) {
    return H::combine(std::move(hash), key.ns, key.name);
  }
};

struct Resource {
  // "v1" or "apps/v1".
  std::string api_version;
  std::string kind;
  std::string plural;
  bool namespaced = true;
};

inline const Resource kClaims{"v1", "PersistentVolumeClaim", "persistentvolumeclaims"};
inline const Resource kConfigMaps{"v1", "ConfigMap", "configmaps"};
inline const Resource kEvents{"v1", "Event", "events"};
inline const Resource kNamespaces{"v1", "Namespace", "namespaces", false};
inline const Resource kNodes{"v1", "Node", "nodes", false};
inline const Resource kPods{"v1", "Pod", "pods"};
inline const Resource kResourceQuotas{"v1", "ResourceQuota", "resourcequotas"};
inline const Resource kSecrets{"v1", "Secret", "secrets"};
inline const Resource kControllerRevisions{"apps/v1", "ControllerRevision", "controllerrevisions"};
inline const Resource kDaemonSets{"apps/v1", "DaemonSet", "daemonsets"};
inline const Resource kStatefulSets{"apps/v1", "StatefulSet", "statefulsets"};
inline const Resource kDisruptionBudgets{"policy/v1", "PodDisruptionBudget",
                                         "poddisruptionbudgets"};
inline const Resource kJobs{"batch/v1", "Job", "jobs"};
inline const Resource kLeases{"coordination.k8s.io/v1", "Lease", "leases"};

inline const Resource kAmqpServers{"lockstep.dev/v1", "AMQPServer", "amqpservers"};
inline const Resource kAmqpUsers{"lockstep.dev/v1", "AMQPUser", "amqpusers"};
inline const Resource kConfiguredDaemonSets{"lockstep.dev/v1", "ConfiguredDaemonSet",
                                            "configureddaemonsets"};
inline const Resource kManifestSets{"lockstep.dev/v1", "ManifestSet", "manifestsets"};

}  // namespace lockstep::kube
