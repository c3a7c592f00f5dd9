// A node's values and containers: the set's own, then its sources, then the overrides that match.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/base/json.h"
#include "lib/manifest/selector.h"
#include "lockstep/nodes/v1/node.pb.h"
#include "lockstep/nodes/v1/placement.pb.h"
#include "services/nodes/policy.h"

namespace lockstep::nodes {

enum class Secrets { kIncluded, kLeftOut };

// Maps merge at every depth, null removes a key, and anything else replaces what was there.
class Layers {
 public:
  // INVALID_ARGUMENT names the field.
  static absl::StatusOr<Layers> Of(const set_api::Spec& spec, const v1::PlaceNodesRequest& request);

  // Without overrides, secret sources, and the sources of single nodes.
  Json SharedValues() const;
  Json ValuesFor(const v1::Node& node, Secrets secrets) const;
  // The last layer to set each leaf of ValuesFor().
  std::vector<v1::ValueOrigin> OriginsFor(const v1::Node& node) const;

  // From the name of each override that matches, such as "overrides[0]", to a digest of its effect.
  StringMap OverridesFor(const v1::Node& node) const;

  // An image is replaced, resources are merged, and env is merged by name.
  void OverrideContainers(const v1::Node& node, Json& pod_spec) const;

 private:
  struct Layer {
    bool AppliesTo(const v1::Node& node) const;

    std::string name;
    Json values;
    bool secret = false;
    // A node must pass both tests; an empty one passes all.
    manifest::Selector selector;
    std::set<std::string> node_names;
    // Only overrides have these.
    api::List<set_api::Container> containers;
    std::string digest;
  };

  static Layer SourceLayer(const set_api::Spec& spec, const v1::ValueSource& source, int position);
  static absl::StatusOr<Layer> ParseOverride(const set_api::Override& entry, const Json& pod_spec);

  std::vector<Layer> layers_;
};

}  // namespace lockstep::nodes
