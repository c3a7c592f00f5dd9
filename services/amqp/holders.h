#pragma once

#include "absl/status/statusor.h"
#include "lockstep/amqp/v1/holders.pb.h"

namespace lockstep::amqp {

// The RPC as a pure function. Where a time is not known, it errs towards holding.
absl::StatusOr<v1::FindHoldersResponse> FindHolders(const v1::FindHoldersRequest& request);

}  // namespace lockstep::amqp
