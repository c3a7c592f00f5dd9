// The third step of a reconcile: stores credentials, has the broker's users made and removed, and
// deletes retired Secrets. Each of those is done for the whole batch before the next.
#pragma once

#include <span>

#include "absl/status/status.h"
#include "gateway/amqp/target.h"
#include "gateway/amqp/user_work.h"
#include "lib/rpc/client.h"
#include "lockstep/amqp/v1/identities.grpc.pb.h"

namespace lockstep::gateway::identities {

// How many users one reconcile changes, beside those that it only repairs. The rest wait for the
// next, behind whatever is urgent.
inline constexpr size_t kBatchSize = 250;

// `plans` has one plan for each user of the batch. Sets each user's `next`.
void ExecutePlans(Runtime& runtime, const Service& service, const Target& target,
                  v1::PlanCredentialsResponse plans, std::span<UserWork> batch);

}  // namespace lockstep::gateway::identities
