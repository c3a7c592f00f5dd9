// The reconcile of AMQPUsers whose broker cannot be used, or is not to be. When one gives up on its
// broker is decided in services/amqp/without_broker.h.
#pragma once

#include <span>

#include "absl/status/status.h"
#include "gateway/amqp/user_work.h"

namespace lockstep::gateway::identities {

inline constexpr const char* kServerNotFound = "ServerNotFound";

// Reports `outage` on each user, unless it gives up on the broker. Users that are Ready and
// unchanged stay so, unless the outage is `certain`. An abandoned user needs no outage to give up.
void RunOffline(Runtime& runtime, const Service& service, const absl::Status& outage, bool certain,
                std::span<UserWork> batch);

}  // namespace lockstep::gateway::identities
