#pragma once

#include "absl/status/status.h"
#include "gateway/core/runtime.h"
#include "lib/rpc/client.h"

namespace lockstep::gateway {

// Registers the controller of AMQPServers and AMQPUsers, which the runtime then owns.
absl::Status AddAmqpController(Runtime& runtime, const rpc::Target& amqp_service);

}  // namespace lockstep::gateway
