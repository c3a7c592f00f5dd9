// When an identity gives up on a broker that cannot be used, and which of its Secrets may then go.
// Pure.
#pragma once

#include "lockstep/amqp/v1/identities.pb.h"

namespace lockstep::amqp {

// For a request with an `outage`. Each Secret has a retirement of its own, with no removal.
v1::PlanCredentialsResponse PlanWithoutBroker(const v1::PlanCredentialsRequest& request);

}  // namespace lockstep::amqp
