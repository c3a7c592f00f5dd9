// What the status and conditions of an AMQPUser should be after a reconcile. No I/O.
#pragma once

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "gateway/amqp/user_work.h"
#include "lib/view/conditions.h"

namespace lockstep::gateway::identities {

// As many entries as status.retiring takes.
inline constexpr size_t kMostRetiring = 32;

// The reason of Ready once a revocation is done.
inline constexpr const char* kRevoked = "Revoked";

// For the server that the user belongs on. If the current credential is ready, this publishes it.
// The entries for other servers are taken from `latest`, since their reconciles write them too.
api::amqp_user::Status NextStatus(const UserWork& work, const api::amqp_user::Status& latest,
                                  absl::Time now);
// `next` is the result of NextStatus().
view::Health HealthOf(const UserWork& work, const api::amqp_user::Status& next);

// For a server that the user is moving away from. It changes only that server's part.
api::amqp_user::Status NextStatusOnFormerServer(const UserWork& work, absl::Time now);

// The user's status, with `entries` as all that it lists for such a server. Unless
// `keeps_published`, a credential that is published for that server is withdrawn.
api::amqp_user::Status WithEntries(const UserWork& work,
                                   api::List<api::amqp_user::Retiring> entries,
                                   bool keeps_published);

// For a user that is being deleted while these hold it.
view::Health HeldHealth(const Holders& holders);

// For a user whose deletion or revocation waits for the servers that it is moving away from.
view::Health FormerServerHealth(const view::AmqpUser& user);

// For a user whose deletion cannot go on because of `error`.
view::Health StuckHealth(const absl::Status& error);

}  // namespace lockstep::gateway::identities
