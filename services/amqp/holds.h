// What has to be searched for before a user, a credential or a vhost may go. Each Hold lacks the
// copies, configs and consumers, which only the caller can see. Pure.
#pragma once

#include "absl/time/time.h"
#include "lockstep/amqp/v1/identities.pb.h"

namespace lockstep::amqp {

// For one of the retirements of `plan`.
v1::Hold HoldOn(const v1::Identity& identity, const v1::Plan& plan,
                const v1::Retirement& retirement, absl::Time now);

// For the published user, through any of its credentials.
v1::Hold HoldOnPublished(const v1::Identity& identity);

}  // namespace lockstep::amqp
