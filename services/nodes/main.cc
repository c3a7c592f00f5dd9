// lockstep-nodes: holds the node inventory, and decides placement, rollouts and removals.

#include "lib/rpc/callers.h"
#include "lib/rpc/server.h"
#include "lockstep/nodes/v1/inventory.grpc.pb.h"
#include "services/nodes/inventory.h"
#include "services/nodes/place.h"
#include "services/nodes/plan_fleet.h"
#include "services/nodes/plan_node.h"

namespace lockstep::nodes {
namespace {

constexpr int kLargestBatch = 10'000;
constexpr absl::Duration kPatience = absl::Milliseconds(500);

absl::Status CheckBatch(int size) {
  if (size <= kLargestBatch) return absl::OkStatus();
  return WithReason(absl::InvalidArgumentError("a call takes at most 10,000 nodes"),
                    "BatchTooLarge");
}

class Service final : public v1::Inventory::Service {
  grpc::Status Feed(grpc::ServerContext* context, grpc::ServerReader<v1::FeedRequest>* reader,
                    v1::FeedResponse* /*response*/) override {
    return rpc::Handle(context, "Feed", [&]() -> absl::Status {
      RETURN_IF_ERROR(rpc::RequireGateway(*context));
      Inventory::Stream stream;
      for (v1::FeedRequest message; reader->Read(&message);) {
        RETURN_IF_ERROR(inventory_.Apply(stream, std::exchange(message, {})));
      }
      return absl::OkStatus();
    });
  }

  grpc::Status GetNode(grpc::ServerContext* context, const v1::GetNodeRequest* request,
                       v1::GetNodeResponse* response) override {
    return rpc::Handle(context, "GetNode", request, response,
                       [&] { return inventory_.Get(*request); });
  }

  grpc::Status ListNodes(grpc::ServerContext* context, const v1::ListNodesRequest* request,
                         v1::ListNodesResponse* response) override {
    return rpc::Handle(context, "ListNodes", request, response,
                       [&] { return inventory_.List(*request); });
  }

  grpc::Status PlaceNodes(grpc::ServerContext* context, const v1::PlaceNodesRequest* request,
                          v1::PlaceNodesResponse* response) override {
    return rpc::Handle(
        context, "PlaceNodes", request, response, [&]() -> absl::StatusOr<v1::PlaceNodesResponse> {
          RETURN_IF_ERROR(CheckBatch(request->nodes_size()));
          ASSIGN_OR_RETURN(const std::vector<NodePtr> found,
                           inventory_.Find(request->nodes(), request->revision(), kPatience));
          return nodes::PlaceNodes(*request, found);
        });
  }

  grpc::Status PlanNodes(grpc::ServerContext* context, const v1::PlanNodesRequest* request,
                         v1::PlanNodesResponse* response) override {
    return rpc::Handle(context, "PlanNodes", request, response,
                       [&]() -> absl::StatusOr<v1::PlanNodesResponse> {
                         RETURN_IF_ERROR(CheckBatch(request->instances_size()));
                         return nodes::PlanNodes(*request);
                       });
  }

  grpc::Status PlanFleet(grpc::ServerContext* context, const v1::PlanFleetRequest* request,
                         v1::PlanFleetResponse* response) override {
    return rpc::Handle(context, "PlanFleet", request, response,
                       [&] { return nodes::PlanFleet(*request); });
  }

  Inventory inventory_;
};

}  // namespace
}  // namespace lockstep::nodes

int main(int argc, char** argv) {
  lockstep::nodes::Service service;
  return lockstep::rpc::Main(argc, argv,
                             {.name = "lockstep-nodes",
                              .description = "Holds the node inventory, and plans rollouts.",
                              .default_listen = "127.0.0.1:7703",
                              .service_name = lockstep::nodes::v1::Inventory::service_full_name()},
                             service);
}
