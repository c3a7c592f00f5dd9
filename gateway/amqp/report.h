// The last step of a reconcile: writes the status (see status.h) and Events of an AMQPUser.
#pragma once

#include <memory>

#include "absl/status/status.h"
#include "gateway/amqp/user_work.h"
#include "lib/view/conditions.h"

namespace lockstep::gateway::identities {

// ABORTED if the user has changed servers since it was read. Its status and its copy are then
// another reconcile's to write.
absl::Status CheckNotMovedOn(Runtime& runtime, const view::AmqpUser& user);

// Writes what a reconcile has achieved. If the current credential is ready, this publishes it.
absl::Status ReportProgress(Runtime& runtime, const UserWork& work);

// The same for a server that the user is moving away from. It writes only that server's entries.
absl::Status ReportLeaving(Runtime& runtime, const UserWork& work);

// Changes which broker users the status shows, and neither its conditions nor its generation.
// Returns the user as it then is. ABORTED if it had changed meanwhile.
absl::StatusOr<std::shared_ptr<const view::AmqpUser>> WriteBrokerUsers(
    Runtime& runtime, std::shared_ptr<const view::AmqpUser> user,
    const api::amqp_user::Status& status);

// Changes only the conditions.
absl::Status ReportHealth(Runtime& runtime, const view::AmqpUser& user, const view::Health& health);

}  // namespace lockstep::gateway::identities
