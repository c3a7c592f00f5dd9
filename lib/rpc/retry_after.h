// A service's request that its caller back off, because the failure lies beyond the service and
// every replica would meet it. It travels with a failed call, and rpc::Client then does not retry.
#pragma once

#include <optional>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace lockstep::rpc {

// `wait` is the least that the caller should wait. With zero, its own backoff decides.
absl::Status WithRetryAfter(absl::Status status, absl::Duration wait);

std::optional<absl::Duration> RetryAfterOf(const absl::Status& status);

}  // namespace lockstep::rpc
