// Where manifests refer to Secrets and ConfigMaps.
//
// References are found by shape, not by kind. So these work on list items, which have no kind, and
// on custom workloads that keep a pod template where a Deployment does.
#pragma once

#include <compare>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/json.h"

namespace lockstep::manifest {

inline constexpr const char* kClaim = "PersistentVolumeClaim";

// A JSON pointer into a pod's spec, to the name of the node that a DaemonSet has pinned it to.
inline constexpr const char* kPinnedNode =
    "/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution"
    "/nodeSelectorTerms/0/matchFields/0/values/0";

struct Reference {
  // "Secret" or "ConfigMap", or kClaim where a function says so.
  std::string kind;
  std::string name;

  auto operator<=>(const Reference&) const = default;
};

// What a Pod, workload, ControllerRevision, Ingress, ServiceAccount, Role or Lockstep resource
// refers to in its own namespace. Sorted and distinct.
std::vector<Reference> References(const Json& manifest);

// Whether `text` has a template's tag in it.
bool IsTemplate(std::string_view text);

// The references whose names are templates, with those of a pod to its claims. Sorted and distinct.
std::vector<Reference> TemplatedReferences(const Json& manifest);

// An object without which the kubelet does not start a pod, and the keys that it must have.
struct Need {
  Reference reference;
  std::vector<std::string> keys;
};

// With its claims, and without what is optional. An object may repeat.
std::vector<Need> NeedsOf(const Json& pod_spec);

// Points each reference that is a key of `names` at its value, also those to claims.
void RewriteReferences(Json& manifest, const std::map<Reference, std::string>& names);

// The part that has a pod's metadata and spec: a Pod itself, or a workload's template. Null for
// other objects.
const Json* PodTemplate(const Json& manifest);
Json* PodTemplate(Json& manifest);

// The broker username that the pod or pod template holds for each AMQPUser, from its annotation
// lockstep.dev/holds.
StringMap HeldUsers(const Json& manifest);

}  // namespace lockstep::manifest
