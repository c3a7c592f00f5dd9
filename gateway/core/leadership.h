#pragma once

#include <functional>
#include <stop_token>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "lib/kube/lease.h"

namespace lockstep::gateway {

// Waits to lead, then runs `work` until `shutdown` or the loss of the lease. `work` must return
// soon after its own token is stopped, which happens no later than the renew deadline even if a
// renewal hangs. After a clean stop the lease is released; a loss is an error.
absl::Status RunAsLeader(kube::Elector& elector, std::stop_token shutdown,
                         absl::FunctionRef<absl::Status(std::stop_token)> work);

}  // namespace lockstep::gateway
