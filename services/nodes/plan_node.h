#pragma once

#include "absl/status/statusor.h"
#include "lockstep/nodes/v1/instance.pb.h"

namespace lockstep::nodes {

// The RPC as a pure function.
//
// A node is built forwards (user, configs, pod) and torn down backwards (pod, user, configs). Each
// step follows from what exists, so any process may die between two of them. Whatever would harm a
// running pod waits for a turn or an admission from PlanFleet(). A lost pod is no turn: it returns
// as it was.
absl::StatusOr<v1::PlanNodesResponse> PlanNodes(const v1::PlanNodesRequest& request);

}  // namespace lockstep::nodes
