// When an AMQPUser needs its next pass.
#pragma once

#include "gateway/amqp/item.h"

namespace lockstep::gateway::identities {

// Sets the item's `next` and `again` from how far its pass got, and remembers what is idle.
void Schedule(Item& item);

}  // namespace lockstep::gateway::identities
