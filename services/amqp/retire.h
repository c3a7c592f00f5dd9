// Which of an identity's users, credentials and vhosts are to go, and how. Pure.
#pragma once

#include <span>
#include <string>

#include "absl/time/time.h"
#include "lockstep/amqp/v1/identities.pb.h"
#include "services/amqp/identity_users.h"

namespace lockstep::amqp {

// Adds the retirements to a plan whose error, current credential and `ensure` are settled. `tagged`
// are the users that have the identity's owner tag.
void PlanRetirements(const IdentityUsers& users, std::span<const std::string> tagged,
                     absl::Time now, v1::Plan& plan);

// Whether it is about to remove a user that only its owner tag points to.
bool RemovesUnrecordedUser(const v1::Retirement& retirement);

// Moves Plan.review_at forward to `time`, if that is earlier.
void ReviewAt(absl::Time time, v1::Plan& plan);

}  // namespace lockstep::amqp
