// The last step of a reconcile: the status and Events of an AMQPUser.
#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "gateway/amqp/user_work.h"
#include "lib/view/conditions.h"

namespace lockstep::gateway::identities {

// Writes what a reconcile has achieved. If the current credential is ready, this publishes it.
absl::Status ReportProgress(Runtime& runtime, const UserWork& work);

// Changes only the conditions.
absl::Status ReportHealth(Runtime& runtime, const view::AmqpUser& user, const view::Health& health);

// For a user that is being deleted while these hold it.
view::Health HeldHealth(const Holders& holders);

// For a user whose deletion cannot go on because of `error`.
view::Health StuckHealth(const absl::Status& error);

}  // namespace lockstep::gateway::identities
