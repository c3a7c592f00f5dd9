// Has the naming service turn placements into the manifests that each node should have.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "lib/preview/children.h"
#include "lib/preview/deciders.h"
#include "lib/preview/inputs.h"

namespace lockstep::preview {

struct WantedConfig {
  const kube::Resource* resource;
  std::string name;
  // The name by which the pod template refers to it, and its keys.
  std::string version_of;
  std::vector<std::string> files;
  // As JSON. Empty if a live version has this name and content.
  std::string manifest_to_create;
};

// The manifests lack only Parentage().
struct Successor {
  // Why the rest is incomplete.
  absl::Status error;
  // Null if the set has no amqpUser.
  Json user_spec;
  // These are empty until the node has a credential to render with.
  std::vector<WantedConfig> configs;
  Json pod;
  // As in the pod's annotation lockstep.dev/holds.
  StringMap holds;
};

// One for each of `nodes`, whose placements are in `placed`. It is empty for a node that may not
// keep a pod. A failure of the naming service is each node's error.
std::vector<Successor> RenderSuccessors(const Deciders& deciders, const Inputs& inputs,
                                        const nodes::v1::PlaceNodesResponse& placed,
                                        absl::Span<const Children> nodes);

}  // namespace lockstep::preview
