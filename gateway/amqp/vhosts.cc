#include "gateway/amqp/vhosts.h"

#include "gateway/amqp/ask.h"
#include "lib/rpc/batch.h"
#include "lib/rpc/convert.h"

namespace lockstep::gateway::identities {

VhostsOutcome EnsureVhosts(const Service& service, const v1::Broker& broker) {
  if (broker.vhosts().empty()) return {};
  v1::EnsureVhostsRequest request;
  *request.mutable_broker() = broker;
  const absl::StatusOr<v1::EnsureVhostsResponse> response =
      rpc::AnsweringAll(broker.vhosts().size(), &v1::EnsureVhostsResponse::results_size,
                        service.Call(&v1::Identities::Stub::EnsureVhosts, request, kBatchTimeout));
  if (!response.ok()) return {.error = WithContext(response.status(), "spec.vhosts")};

  VhostsOutcome outcome;
  for (int i = 0; i < response->results_size(); ++i) {
    const v1::EnsureVhostsResponse::Result& result = response->results(i);
    outcome.error.Update(WithContext(rpc::FromProto(result.error()), "spec.vhosts"));
    outcome.changes.insert(outcome.changes.end(), result.changes().begin(), result.changes().end());
    if (result.lacks_default_queue_type()) {
      outcome.lacking_queue_type.push_back(broker.vhosts(i).name());
    }
  }
  return outcome;
}

}  // namespace lockstep::gateway::identities
