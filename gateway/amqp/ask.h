// The second step of a reconcile: gets the amqp service's plan for each AMQPUser of a batch.
#pragma once

#include <span>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "gateway/amqp/target.h"
#include "gateway/amqp/user_work.h"

namespace lockstep::gateway::identities {

// For a call that works on the broker for a whole batch.
inline constexpr absl::Duration kBatchTimeout = absl::Seconds(90);

// One plan for each user. It sets the `error` of one whose plan
// assumes something that could not be confirmed. It writes nothing.
absl::StatusOr<v1::PlanCredentialsResponse> AskForPlans(Runtime& runtime, const Service& service,
                                                        const Target& target, bool read_all,
                                                        std::span<UserWork> batch);

}  // namespace lockstep::gateway::identities
