// When an identity gives up on a broker that cannot be used, and which of its Secrets may then go.
// Pure.
#pragma once

#include "absl/time/time.h"
#include "lockstep/amqp/v1/identities.pb.h"

namespace lockstep::amqp {

// How long a namespace's deletion waits for a broker.
inline constexpr absl::Duration kNamespacePatience = absl::Seconds(30);

// For a request with an `outage`. Each Secret has a retirement of its own, with no removal.
v1::PlanCredentialsResponse PlanWithoutBroker(const v1::PlanCredentialsRequest& request,
                                              absl::Time now);

}  // namespace lockstep::amqp
