// When an AMQPUser needs its next reconcile.
#pragma once

#include "gateway/amqp/user_work.h"

namespace lockstep::gateway::identities {

// Sets `next` and `again` from how far the reconcile got, and remembers what is idle. No I/O.
void Schedule(UserWork& work, absl::Time now);

// How long until the passing of time alone will change the plan.
absl::Duration UntilReview(const v1::Plan& plan, absl::Time now);

}  // namespace lockstep::gateway::identities
