// When a retiring user has been without connections for long enough. Pure.
#pragma once

#include "absl/time/time.h"
#include "lockstep/amqp/v1/identities.pb.h"

namespace lockstep::amqp {

// How long a user must stay unconnected before it goes. It outlasts the broker's delay in showing
// a new connection, and a client's pause before it reconnects.
inline constexpr absl::Duration kQuietPeriod = absl::Seconds(2);

// How long a listed connection must be missing from its node's statistics before it counts as
// closed. An open one appears there within five seconds.
inline constexpr absl::Duration kStalePeriod = absl::Seconds(30);

// Whether open connections keep this retirement waiting.
bool WaitsForConnections(const v1::Retirement& retirement);

// Whether its connections are worth confirming, since nothing else keeps it.
bool WaitsOnlyForConnections(const v1::Progress& progress, const v1::Retirement& retirement);

// Puts a retirement back to STEP_WAIT unless its user has been unconnected in every plan for the
// quiet period, or has had the same unconfirmed connections for the stale period.
// REQUIRES: its connections or their error are filled in, if it waits for them.
void AwaitQuiet(const v1::Progress& progress, absl::Time now, v1::Retirement& retirement);

}  // namespace lockstep::amqp
