// Which of an identity's Secrets may go when its broker users have to be left behind. Pure.
#pragma once

#include "lockstep/amqp/v1/identities.pb.h"

namespace lockstep::amqp {

// For a request with `without_broker`. Each Secret has a retirement of its own, with no removal.
v1::PlanCredentialsResponse PlanWithoutBroker(const v1::PlanCredentialsRequest& request);

}  // namespace lockstep::amqp
