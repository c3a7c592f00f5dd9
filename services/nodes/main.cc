// lockstep-nodes: holds the node inventory, and decides placement, rollouts and removals.

#include "lib/base/status.h"
#include "lib/rpc/batch.h"
#include "lib/rpc/callers.h"
#include "lib/rpc/server.h"
#include "lockstep/nodes/v1/inventory.grpc.pb.h"
#include "services/nodes/check_pod.h"
#include "services/nodes/inventory.h"
#include "services/nodes/place.h"
#include "services/nodes/plan_fleet.h"
#include "services/nodes/plan_node.h"

namespace lockstep::nodes {
namespace {

using rpc::Call;

constexpr int kLargestBatch = 10'000;
constexpr absl::Duration kPatience = absl::Milliseconds(500);

absl::StatusOr<v1::PlaceNodesResponse> Place(const Inventory& inventory,
                                             const v1::PlaceNodesRequest& request) {
  RETURN_IF_ERROR(rpc::CheckBatchSize(request.nodes_size(), kLargestBatch));
  ASSIGN_OR_RETURN(const std::vector<NodePtr> found,
                   inventory.Find(request.nodes(), request.revision(), kPatience));
  return PlaceNodes(request, found);
}

absl::StatusOr<v1::PlanNodesResponse> Plan(const v1::PlanNodesRequest& request) {
  RETURN_IF_ERROR(rpc::CheckBatchSize(request.instances_size(), kLargestBatch));
  return PlanNodes(request);
}

int Main(int argc, const char* const* argv) {
  Inventory inventory;
  rpc::Service service(v1::Inventory::service_full_name());
  service.AddStream<v1::FeedRequest>([&](const Call& call, const auto& read) -> absl::Status {
    RETURN_IF_ERROR(rpc::RequireGateway(call.context));
    Inventory::Stream stream;
    return read([&](const v1::FeedRequest& each) { return inventory.Apply(stream, each); });
  });
  service.Add<v1::GetNodeRequest>(
      [&](const auto& request, const Call&) { return inventory.Get(request); });
  service.Add<v1::ListNodesRequest>(
      [&](const auto& request, const Call&) { return inventory.List(request); });
  service.Add<v1::PlaceNodesRequest>(
      [&](const auto& request, const Call&) { return Place(inventory, request); });
  service.Add(Plan);
  service.Add(CheckPod);
  service.Add(PlanFleet);
  return rpc::Main(argc, argv,
                   {.name = "lockstep-nodes",
                    .description = "Holds the node inventory, and plans rollouts.",
                    .default_listen = "127.0.0.1:7703"},
                   service);
}

}  // namespace
}  // namespace lockstep::nodes

int main(int argc, char** argv) { return lockstep::nodes::Main(argc, argv); }
