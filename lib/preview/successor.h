// Has the naming service turn placements into the manifests that each node should have.
#pragma once

#include <map>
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
  // The spec of the node's ManifestSet. It keeps what `live` has made and the set no longer has,
  // since the old pod may use that, unless `live` is null.
  api::manifest_set::Spec ResourcesSpec(const view::ConfiguredDaemonSet& set,
                                        const view::ManifestSet* live) const;

  // Why the rest is incomplete.
  absl::Status error;
  // The spec of each child AMQPUser, by its `as`, which is empty for amqpUser.
  std::map<std::string, api::amqp_user::Spec> users;
  // The set's nodeResources.
  std::vector<Json> resources;
  // From each reference whose name is a template, to what that renders as.
  SavedPod::Versions names;
  // One of those does not exist.
  absl::Status missing_source;

  // These are empty until the node has all its credentials and sources to render with.
  std::vector<WantedConfig> configs;
  Json pod;
  // As in the pod's annotation lockstep.dev/holds.
  StringMap holds;
  // Each TemplateUsage.order_warning. Of a batch of nodes, only the first is tried.
  std::vector<std::string> warnings;
};

// One for each of `nodes`. It is empty for a node that may not keep a pod. `placed` answers
// `place`, and gains the values of each node's own sources. A failure of a service is each node's
// error.
std::vector<Successor> RenderSuccessors(const Deciders& deciders, const Inputs& inputs,
                                        const nodes::v1::PlaceNodesRequest& place,
                                        nodes::v1::PlaceNodesResponse& placed,
                                        absl::Span<const Children> nodes);

}  // namespace lockstep::preview
