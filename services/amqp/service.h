#pragma once

#include <cstddef>
#include <memory>

#include "absl/status/statusor.h"
#include "lockstep/amqp/v1/identities.grpc.pb.h"
#include "services/amqp/management.h"

namespace lockstep::amqp {

class IdentitiesService final : public v1::Identities::Service {
 public:
  grpc::Status CheckBroker(grpc::ServerContext* context, const v1::CheckBrokerRequest* request,
                           v1::CheckBrokerResponse* response) override;
  grpc::Status PlanCredentials(grpc::ServerContext* context,
                               const v1::PlanCredentialsRequest* request,
                               v1::PlanCredentialsResponse* response) override;
  grpc::Status EnsureUsers(grpc::ServerContext* context, const v1::EnsureUsersRequest* request,
                           v1::EnsureUsersResponse* response) override;
  grpc::Status RemoveUsers(grpc::ServerContext* context, const v1::RemoveUsersRequest* request,
                           v1::RemoveUsersResponse* response) override;
  grpc::Status ListConnections(grpc::ServerContext* context,
                               const v1::ListConnectionsRequest* request,
                               v1::ListConnectionsResponse* response) override;

 private:
  absl::StatusOr<std::unique_ptr<Management>> Open(grpc::ServerContext* context,
                                                   const v1::Broker& broker, int batch_size = 0);

  Links links_;
};

}  // namespace lockstep::amqp
