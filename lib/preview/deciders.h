// The services that decide about a ConfiguredDaemonSet, however they are reached.
#pragma once

#include <functional>

#include "absl/status/statusor.h"
#include "lockstep/naming/v1/naming.pb.h"
#include "lockstep/nodes/v1/check.pb.h"
#include "lockstep/nodes/v1/fleet.pb.h"
#include "lockstep/nodes/v1/instance.pb.h"
#include "lockstep/nodes/v1/placement.pb.h"

namespace lockstep::preview {

// The calls that decide for a set. The gateway makes them over gRPC, and the CLI in its
// own process, so both reach the same conclusions.
struct Deciders {
  template <typename Request, typename Response>
  using Call = std::function<absl::StatusOr<Response>(const Request&)>;

  Call<nodes::v1::PlaceNodesRequest, nodes::v1::PlaceNodesResponse> place_nodes;
  Call<nodes::v1::PlanNodesRequest, nodes::v1::PlanNodesResponse> plan_nodes;
  Call<nodes::v1::CheckPodRequest, nodes::v1::CheckPodResponse> check_pod;
  Call<nodes::v1::PlanFleetRequest, nodes::v1::PlanFleetResponse> plan_fleet;
  Call<naming::v1::RenderRequest, naming::v1::RenderResponse> render;
  Call<naming::v1::NameVersionsRequest, naming::v1::NameVersionsResponse> name_versions;
  Call<naming::v1::CollectVersionsRequest, naming::v1::CollectVersionsResponse> collect_versions;
};

}  // namespace lockstep::preview
