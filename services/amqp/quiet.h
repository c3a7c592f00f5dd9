// When a retiring user has been without connections for long enough. Pure.
#pragma once

#include "absl/time/time.h"
#include "lockstep/amqp/v1/identities.pb.h"

namespace lockstep::amqp {

// How long a user must stay unconnected before it goes. It outlasts the broker's delay in showing
// a new connection, and a client's pause before it reconnects.
inline constexpr absl::Duration kQuietPeriod = absl::Seconds(2);

// The same after the broker could not be reached, for a user that only its connections held. Its
// clients may have been cut off, and oslo.messaging waits up to 30 seconds between tries.
inline constexpr absl::Duration kReconnectPeriod = absl::Minutes(1);

// A listed connection counts as closed once its node's statistics have lacked it for this long, and
// through this many new samples. An open one is in the second sample at the latest, and how often a
// broker samples is up to its administrator.
inline constexpr absl::Duration kStalePeriod = absl::Seconds(30);
inline constexpr int kStaleSamples = 3;

// Whether open connections keep this removal waiting, and whether this one does.
bool WaitsForConnections(const v1::Removal& removal);
bool WouldCutOff(const v1::Removal& removal, const v1::Connection& connection);

// Whether its connections are worth confirming, since nothing else is known to keep it.
bool WaitsOnlyForConnections(const v1::Progress& progress, const v1::Retirement& retirement);

// Sets `restore_at_once` and `awaits_clients` of one of the plan's retirements.
// REQUIRES: as for AwaitQuiet().
void NoteClients(const v1::Progress& progress, const v1::Plan& plan, v1::Retirement& retirement);

// Puts a retirement back to STEP_WAIT unless its user has been unconnected in every plan for the
// quiet period, or has had only the same stale connections.
// REQUIRES: its connections or their error are filled in, if it waits for them.
void AwaitQuiet(const v1::Progress& progress, absl::Time now, v1::Retirement& retirement,
                absl::Time unreachable_at = absl::InfinitePast());

}  // namespace lockstep::amqp
