// What each identity needs next, given what the broker has. Pure.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "lockstep/amqp/v1/identities.pb.h"
#include "services/amqp/account.h"

namespace lockstep::amqp {

// How long a user must stay unconnected before it goes. It outlasts the broker's delay in showing
// a new connection, and a client's pause before it reconnects.
inline constexpr absl::Duration kQuietPeriod = absl::Seconds(2);

// How long a listed connection must be missing from its node's statistics before it counts as
// closed. An open one appears there within five seconds.
inline constexpr absl::Duration kStalePeriod = absl::Seconds(30);

// The users whose accounts a plan depends on, for a caller that does not read them all.
std::vector<std::string> UsernamesToRead(const v1::PlanCredentialsRequest& request);

// One plan per identity. Retirements that are STEP_REMOVE_UNLESS_HELD are provisional, and must
// each go through AwaitQuiet().
absl::StatusOr<v1::PlanCredentialsResponse> PlanCredentials(
    const v1::PlanCredentialsRequest& request, const Accounts& accounts, absl::Time now,
    const std::function<std::string()>& new_password);

// Whether open connections keep this retirement waiting.
bool WaitsForConnections(const v1::Retirement& retirement);

// Whether its connections are worth confirming, since nothing else keeps it.
bool WaitsOnlyForConnections(const v1::Progress& progress, const v1::Retirement& retirement);

// Puts a retirement back to STEP_WAIT unless its user has been unconnected in every plan for the
// quiet period, or has had the same unconfirmed connections for the stale period.
// REQUIRES: its connections or their error are filled in, if it waits for them.
void AwaitQuiet(const v1::Progress& progress, absl::Time now, v1::Retirement& retirement);

}  // namespace lockstep::amqp
