// The calls that use a broker: each reads it, decides, and perhaps writes. The proto documents
// them.
#pragma once

#include "absl/status/statusor.h"
#include "lockstep/amqp/v1/identities.pb.h"
#include "services/amqp/management.h"

namespace lockstep::amqp {

absl::StatusOr<v1::CheckBrokerResponse> CheckBroker(const v1::CheckBrokerRequest& request,
                                                    const Access& access);

absl::StatusOr<v1::PlanCredentialsResponse> ReadAndPlan(const v1::PlanCredentialsRequest& request,
                                                        const Access& access);

absl::StatusOr<v1::ListConnectionsResponse> ListConnections(
    const v1::ListConnectionsRequest& request, const Access& access);

absl::StatusOr<v1::EnsureVhostsResponse> EnsureVhosts(const v1::EnsureVhostsRequest& request,
                                                      const Access& access);

absl::StatusOr<v1::EnsureUsersResponse> EnsureUsers(const v1::EnsureUsersRequest& request,
                                                    const Access& access);

absl::StatusOr<v1::RemoveUsersResponse> RemoveUsers(const v1::RemoveUsersRequest& request,
                                                    const Access& access);

}  // namespace lockstep::amqp
