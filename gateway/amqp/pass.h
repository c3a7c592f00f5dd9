// One pass over a batch of one server's AMQPUsers: plan, store, ensure, retire and report, each
// step for the whole batch.
#pragma once

#include <span>

#include "absl/status/status.h"
#include "gateway/amqp/item.h"
#include "gateway/amqp/target.h"
#include "lib/rpc/client.h"
#include "lockstep/amqp/v1/identities.grpc.pb.h"

namespace lockstep::gateway::identities {

// How many users one pass changes, beside those that it only repairs. The rest wait for the next,
// behind whatever is urgent.
inline constexpr size_t kBatchSize = 250;

// Sets each item's `next`. An error means that there was no plan, and that nothing was done.
absl::Status RunPass(Runtime& runtime, const Service& service, const Target& target, bool read_all,
                     std::span<Item> items);

}  // namespace lockstep::gateway::identities
