// Describes a batch of AMQPUsers to the amqp service, and gets their plans.
#pragma once

#include <span>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "gateway/amqp/item.h"
#include "gateway/amqp/target.h"

namespace lockstep::gateway::identities {

// For a call that works on the broker for a whole batch.
inline constexpr absl::Duration kBatchTimeout = absl::Seconds(90);

// One plan for each item, whose `secrets` it sets. It also sets the `error` of one whose plan
// assumes something that could not be confirmed. It writes nothing.
absl::StatusOr<v1::PlanCredentialsResponse> GetPlans(Runtime& runtime, const Service& service,
                                                     const Target& target, bool read_all,
                                                     std::span<Item> items);

}  // namespace lockstep::gateway::identities
