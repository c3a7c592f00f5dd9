#include "lib/rpc/server.h"
#include "lockstep/naming/v1/naming.grpc.pb.h"
#include "services/naming/naming.h"

namespace lockstep::naming {
namespace {

class Service final : public v1::Naming::Service {
 public:
  grpc::Status Render(grpc::ServerContext* context, const v1::RenderRequest* request,
                      v1::RenderResponse* response) override {
    return rpc::Handle(context, "Render", request, response,
                       [&] { return naming::Render(*request, rpc::DeadlineOf(*context)); });
  }

  grpc::Status NameVersions(grpc::ServerContext* context, const v1::NameVersionsRequest* request,
                            v1::NameVersionsResponse* response) override {
    return rpc::Handle(context, "NameVersions", request, response,
                       [&] { return naming::NameVersions(*request); });
  }

  grpc::Status CollectVersions(grpc::ServerContext* context,
                               const v1::CollectVersionsRequest* request,
                               v1::CollectVersionsResponse* response) override {
    return rpc::Handle(context, "CollectVersions", request, response,
                       [&] { return naming::CollectVersions(*request); });
  }

  grpc::Status Prepare(grpc::ServerContext* context, const v1::PrepareRequest* request,
                       v1::PrepareResponse* response) override {
    return rpc::Handle(context, "Prepare", request, response,
                       [&] { return naming::Prepare(*request); });
  }

  grpc::Status Decide(grpc::ServerContext* context, const v1::DecideRequest* request,
                      v1::DecideResponse* response) override {
    return rpc::Handle(context, "Decide", request, response,
                       [&] { return naming::Decide(*request); });
  }
};

}  // namespace
}  // namespace lockstep::naming

int main(int argc, char** argv) {
  lockstep::naming::Service service;
  return lockstep::rpc::Main(
      argc, argv,
      {.name = "lockstep-naming",
       .description = "Renders config, names immutable versions and decides how objects change.",
       .default_listen = "127.0.0.1:7701",
       .service_name = lockstep::naming::v1::Naming::service_full_name()},
      service);
}
