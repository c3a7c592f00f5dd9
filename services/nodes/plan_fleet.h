#pragma once

#include "absl/status/statusor.h"
#include "lockstep/nodes/v1/fleet.pb.h"

namespace lockstep::nodes {

// The RPC as a pure function.
absl::StatusOr<v1::PlanFleetResponse> PlanFleet(const v1::PlanFleetRequest& request);

}  // namespace lockstep::nodes
