// What each identity needs next, given what the broker has. Pure.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "lib/base/secret.h"
#include "lockstep/amqp/v1/identities.pb.h"
#include "services/amqp/account.h"

namespace lockstep::amqp {

// The users whose accounts a plan depends on, for a caller that does not read them all.
std::vector<std::string> UsernamesToRead(const v1::PlanCredentialsRequest& request);

// A password that a plan would compare, if the broker did not hide its hash.
struct HiddenPassword {
  std::string username;
  Secret expected;
  // The user lacks the identity's tag or is being adopted, so the answer decides whether it may be
  // taken. Otherwise the answer only shows whether it needs repair.
  bool decides_ownership = false;
};

// At most one for each user. It has none that an identity has no claim to.
std::vector<HiddenPassword> HiddenPasswords(const v1::PlanCredentialsRequest& request,
                                            const Accounts& accounts);

// One plan per identity. Retirements that are STEP_REMOVE_UNLESS_HELD are provisional, and must
// each go through AwaitQuiet().
absl::StatusOr<v1::PlanCredentialsResponse> PlanCredentials(
    const v1::PlanCredentialsRequest& request, const Accounts& accounts, absl::Time now,
    const std::function<std::string()>& new_password);

}  // namespace lockstep::amqp
