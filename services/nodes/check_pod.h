#pragma once

#include "absl/status/statusor.h"
#include "lockstep/nodes/v1/check.pb.h"

namespace lockstep::nodes {

// The RPC as a pure function. It looks for what the API server accepts, and the scheduler or the
// kubelet would then wait on for ever.
absl::StatusOr<v1::CheckPodResponse> CheckPod(const v1::CheckPodRequest& request);

}  // namespace lockstep::nodes
