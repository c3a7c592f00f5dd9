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

// The users whose accounts a plan depends on, for a caller that does not read them all.
std::vector<std::string> UsernamesToRead(const v1::PlanCredentialsRequest& request);

// One plan per identity. Retirements that are STEP_REMOVE_UNLESS_HELD are provisional, and must
// each go through AwaitQuiet().
absl::StatusOr<v1::PlanCredentialsResponse> PlanCredentials(
    const v1::PlanCredentialsRequest& request, const Accounts& accounts, absl::Time now,
    const std::function<std::string()>& new_password);

}  // namespace lockstep::amqp
