// The one answer to "who holds this?": everything in a namespace that uses a Secret or ConfigMap,
// or that can start a pod which will. Credentials, old versions and pruning all ask here before
// they delete. Every read is live.
#pragma once

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "lib/kube/client.h"
#include "lib/manifest/references.h"

namespace lockstep::kube {

struct Consumer {
  enum class Role {
    // A pod that has not ended.
    kPod,
    // Pods can still be started from it: a workload, or an old revision that pods return to.
    kTemplate,
    // It reads the object without a pod, as an Ingress or an AMQPServer does.
    kReader,
    // It starts no pod unless someone rolls back to it, or it has ended or is being deleted.
    kHistory,
  };

  // Such as "Pod/api-0".
  std::string Label() const { return kind + "/" + name; }

  std::string kind;
  std::string name;
  Role role = Role::kPod;
  absl::Time created;
  // The Label() of its controlling owner. Empty if it has none.
  std::string controller;
  std::vector<manifest::Reference> references;
  // The annotation lockstep.dev/holds of the pod or template: a username for each AMQPUser.
  StringMap held;
};

using ConsumerVisitor = absl::FunctionRef<void(Consumer)>;

// Visits every consumer but the pods. A kind that the client may not list does not stop the
// others, and gives PERMISSION_DENIED at the end. After an error, nothing may be taken for unused.
absl::Status ForEachWorkload(const Client& client, const ListOptions& options,
                             ConsumerVisitor visit);

// Visits the pods that have not ended. Call it after ForEachWorkload(), so that a pod which a
// workload starts meanwhile cannot slip between the two.
absl::Status ForEachPod(const Client& client, const ListOptions& options, ConsumerVisitor visit);

}  // namespace lockstep::kube
