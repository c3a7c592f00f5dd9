// The services' decisions. Any request must get a response that can be sent, or a refusal that
// blames the request.

#include "google/protobuf/text_format.h"
#include "services/amqp/holders.h"
#include "services/amqp/plan.h"
#include "services/naming/naming.h"
#include "services/nodes/check_pod.h"
#include "services/nodes/inventory.h"
#include "services/nodes/place.h"
#include "services/nodes/plan_fleet.h"
#include "services/nodes/plan_node.h"
#include "tests/fuzz/target.h"

namespace lockstep::fuzz {
namespace {

template <typename Message>
Message FromText(std::string_view text) {
  Message message;
  Require(google::protobuf::TextFormat::ParseFromString(text, &message), "inputs parse");
  return message;
}

template <typename Request, typename Response>
Target Calling(absl::StatusOr<Response> (*handler)(const Request&)) {
  const auto run = [handler](std::string_view input) {
    const absl::StatusOr<Response> response = handler(FromText<Request>(input));
    Require(!absl::IsInternal(response.status()), "no request is an internal error");
    Require(!response.ok() || Response().ParseFromString(response->SerializeAsString()),
            "the caller can read the response");
  };
  return {run, &Request::default_instance()};
}

absl::StatusOr<naming::v1::RenderResponse> Render(const naming::v1::RenderRequest& request) {
  return naming::Render(request);
}

absl::StatusOr<nodes::v1::PlaceNodesResponse> PlaceNodes(
    const nodes::v1::PlaceNodesRequest& request) {
  static const auto node = std::make_shared<const nodes::v1::Node>(FromText<nodes::v1::Node>(R"(
      name: "a" uid: "u" labels {key: "role" value: "compute"} labels {key: "rack" value: "7"}
      addresses {type: "InternalIP" address: "192.0.2.1"}
      taints {key: "gpu" value: "yes" effect: "NoSchedule"})"));
  std::vector<nodes::NodePtr> found;
  for (const std::string& name : request.nodes()) found.push_back(name == "a" ? node : nullptr);
  return nodes::PlaceNodes(request, found);
}

absl::StatusOr<nodes::v1::ListNodesResponse> ListNodes(const nodes::v1::ListNodesRequest& request) {
  nodes::Inventory inventory;
  nodes::Inventory::Stream stream;
  RETURN_IF_ERROR(inventory.Apply(stream, FromText<nodes::v1::FeedRequest>(R"(
      complete: true updated {name: "a" labels {key: "rack" value: "7"}} updated {name: "b"})")));
  return inventory.List(request);
}

absl::StatusOr<amqp::v1::PlanCredentialsResponse> PlanCredentials(
    const amqp::v1::PlanCredentialsRequest& request) {
  const auto owner = FromText<amqp::v1::Owner>(R"(installation: "prod" name: "ns/api")");
  const amqp::Accounts accounts = {{"api",
                                    {.password = amqp::PasswordHash::Of("password", "salt"),
                                     .tags = {amqp::OwnerTag(owner)},
                                     .permissions = {{"/", {".*", ".*", ".*"}}}}},
                                   {"foreign", {.tags = {"management"}}}};
  amqp::UsernamesToRead(request);
  return amqp::PlanCredentials(request, accounts, absl::FromUnixSeconds(1'800'000'000),
                               [] { return "generated"; });
}

}  // namespace

Targets Handlers() {
  return {{"check-pod", Calling(nodes::CheckPod)},
          {"collect-versions", Calling(naming::CollectVersions)},
          {"decide", Calling(naming::Decide)},
          {"find-holders", Calling(amqp::FindHolders)},
          {"list-nodes", Calling(ListNodes)},
          {"name-versions", Calling(naming::NameVersions)},
          {"place-nodes", Calling(PlaceNodes)},
          {"plan-credentials", Calling(PlanCredentials)},
          {"plan-fleet", Calling(nodes::PlanFleet)},
          {"plan-nodes", Calling(nodes::PlanNodes)},
          {"prepare", Calling(naming::Prepare)},
          {"render", Calling(Render)},
          {"tally-contests", Calling(naming::TallyContests)}};
}

}  // namespace lockstep::fuzz
