// Where manifests refer to Secrets and ConfigMaps.
//
// References are found by shape, not by kind. So these work on list items, which have no kind, and
// on custom workloads that keep a pod template where a Deployment does.
#pragma once

#include <compare>
#include <map>
#include <string>
#include <vector>

#include "lib/base/json.h"

namespace lockstep::manifest {

struct Reference {
  // "Secret" or "ConfigMap".
  std::string kind;
  std::string name;

  auto operator<=>(const Reference&) const = default;
};

// What a Pod, workload, ControllerRevision, Ingress, ServiceAccount, Role or Lockstep resource
// refers to in its own namespace. Sorted and distinct.
std::vector<Reference> References(const Json& manifest);

// Points each reference that is a key of `names` at its value.
void RewriteReferences(Json& manifest, const std::map<Reference, std::string>& names);

// The part that has a pod's metadata and spec: a Pod itself, or a workload's template. Null for
// other objects.
const Json* PodTemplate(const Json& manifest);
Json* PodTemplate(Json& manifest);

}  // namespace lockstep::manifest
