// When an AMQPUser needs its next reconcile.
#pragma once

#include "gateway/amqp/user_work.h"

namespace lockstep::gateway::identities {

// Sets the item's `next` and `again` from how far its pass got, and remembers what is idle.
void Schedule(UserWork& work);

}  // namespace lockstep::gateway::identities
