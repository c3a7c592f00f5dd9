// When an AMQPUser needs its next reconcile.
#pragma once

#include "gateway/amqp/user_work.h"

namespace lockstep::gateway::identities {

// Sets `next` and `again` from how far the reconcile got, and remembers what is idle. No I/O.
void Schedule(UserWork& work, absl::Time now);

}  // namespace lockstep::gateway::identities
