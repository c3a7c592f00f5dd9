// The second step of a reconcile: gets the amqp service's plan for each AMQPUser of a batch.
#pragma once

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "gateway/amqp/observe.h"
#include "gateway/amqp/target.h"
#include "gateway/amqp/user_work.h"
#include "lib/rpc/batch.h"
#include "lib/rpc/convert.h"

namespace lockstep::gateway::identities {

// For a call that works on the broker for a whole batch.
inline constexpr absl::Duration kBatchTimeout = absl::Seconds(90);

// One plan for each user. It sets the `error` of one whose plan assumes something that could not be
// confirmed. It writes nothing.
absl::StatusOr<v1::PlanCredentialsResponse> AskForPlans(Runtime& runtime, const Service& service,
                                                        const Target& target, bool read_all,
                                                        std::span<UserWork> batch);

// Sets the plan of each user, for a broker that cannot be used. It writes nothing.
absl::Status AskWithoutBroker(Runtime& runtime, const Service& service,
                              v1::PlanCredentialsRequest::Outage outage,
                              std::span<UserWork* const> batch);

// Hands each result of a batch call to the status that its user points at.
template <typename Response>
void Distribute(absl::StatusOr<Response> response, const std::vector<absl::Status*>& sinks) {
  response = rpc::AnsweringAll(sinks.size(), &Response::results_size, std::move(response));
  for (int i = 0; absl::Status* sink : sinks) {
    sink->Update(response.ok() ? rpc::FromProto(response->results(i++).error())
                               : response.status());
  }
}

}  // namespace lockstep::gateway::identities
