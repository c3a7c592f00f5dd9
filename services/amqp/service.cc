#include "services/amqp/service.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "lib/rpc/server.h"
#include "services/amqp/batches.h"
#include "services/amqp/reasons.h"
#include "services/amqp/validate.h"

namespace lockstep::amqp {
namespace {

constexpr int kMaxBatch = 20'000;

// Stops a little before the caller does, so that it still hears which broker was slow.
absl::Time BrokerDeadline(const grpc::ServerContext& context) {
  const absl::Time deadline = rpc::DeadlineOf(context);
  return deadline - std::min(absl::Seconds(1), (deadline - absl::Now()) / 10);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Management>> IdentitiesService::Open(grpc::ServerContext* context,
                                                                    const v1::Broker& broker,
                                                                    int batch_size) {
  if (batch_size > kMaxBatch) {
    return Invalid(kInvalidRequest, "a batch may have at most ", kMaxBatch, " items");
  }
  // gRPC lets only a few threads ask about one call at a time.
  const auto cancelled = [context, mu = std::make_shared<absl::Mutex>()] {
    const absl::MutexLock lock(*mu);
    return context->IsCancelled();
  };
  return Management::Open(links_, broker.management(), {BrokerDeadline(*context), cancelled});
}

grpc::Status IdentitiesService::CheckBroker(grpc::ServerContext* context,
                                            const v1::CheckBrokerRequest* request,
                                            v1::CheckBrokerResponse* response) {
  return rpc::Handle(context, "CheckBroker", [&]() -> absl::Status {
    RETURN_IF_ERROR(rpc::Hold(request->ByteSizeLong()));
    if (request->broker().has_amqp())
      RETURN_IF_ERROR(ParseHosts(request->broker().amqp()).status());
    ASSIGN_OR_RETURN(const auto broker, Open(context, request->broker()));
    ASSIGN_OR_RETURN(*response->mutable_version(), broker->Version());
    return absl::OkStatus();
  });
}

grpc::Status IdentitiesService::PlanCredentials(grpc::ServerContext* context,
                                                const v1::PlanCredentialsRequest* request,
                                                v1::PlanCredentialsResponse* response) {
  return rpc::Handle(context, "PlanCredentials", [&]() -> absl::Status {
    RETURN_IF_ERROR(rpc::Hold(request->ByteSizeLong()));
    ASSIGN_OR_RETURN(const auto broker,
                     Open(context, request->broker(), request->identities_size()));
    ASSIGN_OR_RETURN(*response, ReadAndPlan(*broker, *request));
    return absl::OkStatus();
  });
}

grpc::Status IdentitiesService::EnsureUsers(grpc::ServerContext* context,
                                            const v1::EnsureUsersRequest* request,
                                            v1::EnsureUsersResponse* response) {
  return rpc::Handle(context, "EnsureUsers", [&]() -> absl::Status {
    RETURN_IF_ERROR(rpc::Hold(request->ByteSizeLong()));
    const absl::Time deadline = BrokerDeadline(*context);
    ASSIGN_OR_RETURN(const auto broker, Open(context, request->broker(), request->users_size()));
    ASSIGN_OR_RETURN(*response, amqp::EnsureUsers(*broker, *request, deadline));
    return absl::OkStatus();
  });
}

grpc::Status IdentitiesService::RemoveUsers(grpc::ServerContext* context,
                                            const v1::RemoveUsersRequest* request,
                                            v1::RemoveUsersResponse* response) {
  return rpc::Handle(context, "RemoveUsers", [&]() -> absl::Status {
    RETURN_IF_ERROR(rpc::Hold(request->ByteSizeLong()));
    ASSIGN_OR_RETURN(const auto broker, Open(context, request->broker(), request->removals_size()));
    ASSIGN_OR_RETURN(*response, amqp::RemoveUsers(*broker, *request));
    return absl::OkStatus();
  });
}

grpc::Status IdentitiesService::ListConnections(grpc::ServerContext* context,
                                                const v1::ListConnectionsRequest* request,
                                                v1::ListConnectionsResponse* response) {
  return rpc::Handle(context, "ListConnections", [&]() -> absl::Status {
    RETURN_IF_ERROR(rpc::Hold(request->ByteSizeLong()));
    RETURN_IF_ERROR(ValidateUsername(request->username()));
    ASSIGN_OR_RETURN(const auto broker, Open(context, request->broker()));
    ASSIGN_OR_RETURN(const ConnectionList open,
                     std::move(broker->Connections({request->username()}).front()));
    response->mutable_connections()->Add(open.begin(), open.end());
    return absl::OkStatus();
  });
}

}  // namespace lockstep::amqp
