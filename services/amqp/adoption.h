// Taking over a broker user that others made, without locking out its clients. Pure.
//
// With its password, the user becomes the identity's current one. Without it, Lockstep has nothing
// to publish for that user, so it issues a successor and keeps the adopted user as it is.
#pragma once

#include "absl/status/status.h"
#include "lockstep/amqp/v1/identities.pb.h"
#include "services/amqp/identity_users.h"

namespace lockstep::amqp {

// Whether the user named Identity.user is to be adopted without its password.
bool AdoptsWithoutPassword(const IdentityUsers& users);

// Fails if making the existing user match `credential` and `rights` would refuse a client that can
// log in now: PasswordMismatch, PasswordHidden or RightsMissing.
// REQUIRES: the broker has the credential's user.
absl::Status CheckAdoptionKeepsLogins(const IdentityUsers& users, const v1::Credential& credential,
                                      const v1::Rights& rights);

}  // namespace lockstep::amqp
