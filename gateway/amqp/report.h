// The last step of a reconcile: the status and Events of an AMQPUser.
#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "gateway/amqp/user_work.h"
#include "lib/view/conditions.h"

namespace lockstep::gateway::identities {

// As many entries as status.retiring takes.
inline constexpr size_t kMostRetiring = 32;

// ABORTED if the user has changed servers since it was read. Its status and its copy are then
// another reconcile's to write.
absl::Status CheckNotMovedOn(Runtime& runtime, const view::AmqpUser& user);

// Writes what a reconcile has achieved. If the current credential is ready, this publishes it.
absl::Status ReportProgress(Runtime& runtime, const UserWork& work);

// The same for a server that the user is moving away from. It writes only that server's entries.
absl::Status ReportLeaving(Runtime& runtime, const UserWork& work);

// Makes `entries` all that the status lists for a server that the user is moving away from. Unless
// `keeps_published`, a credential that is published for that server is withdrawn.
absl::Status WriteEntries(Runtime& runtime, const UserWork& work,
                          const api::List<api::amqp_user::Retiring>& entries, bool keeps_published);

// Changes which broker users the status shows, and neither its conditions nor its generation.
// Returns the user as it then is. ABORTED if it had changed meanwhile.
absl::StatusOr<std::shared_ptr<const view::AmqpUser>> WriteBrokerUsers(
    Runtime& runtime, std::shared_ptr<const view::AmqpUser> user,
    const api::amqp_user::Status& status);

// Changes only the conditions.
absl::Status ReportHealth(Runtime& runtime, const view::AmqpUser& user, const view::Health& health);

// For a user that is being deleted while these hold it.
view::Health HeldHealth(const Holders& holders);

// For a user whose deletion or revocation waits for the servers that it is moving away from.
view::Health FormerServerHealth(const view::AmqpUser& user);

// For a user whose deletion cannot go on because of `error`.
view::Health StuckHealth(const absl::Status& error);

}  // namespace lockstep::gateway::identities
