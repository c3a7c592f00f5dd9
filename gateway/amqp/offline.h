// What happens to AMQPUsers whose broker cannot be used, or is not to be.
#pragma once

#include <span>

#include "absl/status/status.h"
#include "gateway/amqp/user_work.h"

namespace lockstep::gateway::identities {

inline constexpr const char* kServerNotFound = "ServerNotFound";

// Lets a deleted user go, leaving its broker users and whichever Secrets are held.
void Abandon(Runtime& runtime, const Service& service, UserWork& work);

// Reports `outage` on each user, and lets deleted ones go where waiting has no point. Users that
// are Ready and unchanged stay so, unless the outage is `certain`.
void RunOffline(Runtime& runtime, const Service& service, const absl::Status& outage, bool certain,
                std::span<UserWork> batch);

}  // namespace lockstep::gateway::identities
