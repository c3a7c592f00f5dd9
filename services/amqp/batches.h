// The batch calls: read the broker, decide, and write. The proto documents them.
#pragma once

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "lockstep/amqp/v1/identities.pb.h"
#include "services/amqp/management.h"

namespace lockstep::amqp {

absl::StatusOr<v1::PlanCredentialsResponse> ReadAndPlan(Management& broker,
                                                        const v1::PlanCredentialsRequest& request);

absl::StatusOr<v1::EnsureUsersResponse> EnsureUsers(Management& broker,
                                                    const v1::EnsureUsersRequest& request,
                                                    absl::Time deadline);

absl::StatusOr<v1::RemoveUsersResponse> RemoveUsers(Management& broker,
                                                    const v1::RemoveUsersRequest& request);

}  // namespace lockstep::amqp
