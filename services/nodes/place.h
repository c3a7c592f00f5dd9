#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "lockstep/nodes/v1/node.pb.h"
#include "lockstep/nodes/v1/placement.pb.h"

namespace lockstep::nodes {

using NodePtr = std::shared_ptr<const v1::Node>;

// The RPC as a pure function. `nodes` has an entry for each name in the request, which is null for
// a node that does not exist.
absl::StatusOr<v1::PlaceNodesResponse> PlaceNodes(const v1::PlaceNodesRequest& request,
                                                  const std::vector<NodePtr>& nodes);

}  // namespace lockstep::nodes
