// The steps of RenderSuccessors(), and what they share. Each takes the nodes that are still on
// their way, and drops those for which it fails or has to wait.
#pragma once

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "lib/preview/successor.h"

namespace lockstep::preview {

// One node on its way through the steps.
struct Draft {
  const Children* children;
  nodes::v1::Placement* placement;
  Successor* successor;
  // Those of the node's own sources that have broker credentials in them.
  std::vector<Source> held_sources;
  std::vector<Json> configs;
};

using Drafts = std::vector<Draft>;

void DropUnfinished(Drafts& drafts);

// Templates of one set that are rendered together, for many nodes in one call.
class Templates {
 public:
  explicit Templates(const view::ConfiguredDaemonSet& set);

  // `name` is for messages.
  void Add(std::string name, const std::string& text);

  // Hands each draft for which all of them work its outputs, in the order of Add().
  void Render(const Deciders& deciders, Drafts& drafts,
              absl::FunctionRef<std::string(const Draft&)> context,
              absl::FunctionRef<absl::Status(Draft&, const naming::v1::Rendering&)> use);

 private:
  naming::v1::RenderRequest request_;
};

// Fills in each successor's users, resources and names.
void RenderPrerequisites(const Deciders& deciders, const Inputs& inputs,
                         const nodes::v1::PlaceNodesResponse& placed, Drafts& drafts);

// Reads what those names lead to, and has the nodes service merge it into each node's values.
void ReadNodeSources(const Deciders& deciders, const Inputs& inputs,
                     const nodes::v1::PlaceNodesRequest& place, Drafts& drafts);

// Fills in each draft's configs, under the names that the spec gives them.
void RenderConfigs(const Deciders& deciders, const Inputs& inputs, Drafts& drafts);

// The node's own broker users, as in the annotation lockstep.dev/holds.
StringMap OwnHolds(const Draft& draft);
void MarkAsHolding(Json& manifest, const StringMap& holds);

}  // namespace lockstep::preview
