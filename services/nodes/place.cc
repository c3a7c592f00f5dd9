#include "services/nodes/place.h"

#include <algorithm>

#include "lib/base/json.h"
#include "lib/base/status.h"
#include "lib/rpc/convert.h"
#include "lib/rpc/load.h"
#include "services/nodes/check_spec.h"
#include "services/nodes/layers.h"
#include "services/nodes/policy.h"
#include "services/nodes/scheduling.h"
#include "services/nodes/traits.h"

namespace lockstep::nodes {
namespace {

// A spec that has been checked, ready to be applied to many nodes.
struct Blueprint {
  Json pod;
  Constraints constraints;
  Layers layers;
  NodeMentions mentions;
  std::string selector_digest;
};

// Where the other controllers of the same agent put their pods.
class Rivals {
 public:
  explicit Rivals(const google::protobuf::RepeatedPtrField<v1::Rival>& rivals) {
    for (v1::Rival rival : rivals) {
      const Json parsed = ParseJson(rival.pod_spec()).value_or(Json());
      Json spec = parsed.is_object() ? parsed : Json::object();
      if (!At(spec, "tolerations").is_array()) spec.erase("tolerations");
      if (rival.name().starts_with("DaemonSet/")) AddDefaultTolerations(spec);
      rival.clear_pod_spec();
      // One that cannot be read may put a pod anywhere.
      rivals_.emplace_back(std::move(rival), Constraints::Of(spec).value_or(Constraints()));
    }
  }

  // Null if none would start a pod on this node.
  const v1::Rival* On(const v1::Node& node) const {
    for (const auto& [rival, constraints] : rivals_) {
      if (constraints.Judge(node).may_start()) return &rival;
    }
    return nullptr;
  }

 private:
  std::vector<std::pair<v1::Rival, Constraints>> rivals_;
};

absl::StatusOr<Blueprint> Prepare(const set_api::Spec& spec, const v1::PlaceNodesRequest& request) {
  RETURN_IF_ERROR(CheckSpec(spec));
  Json pod = spec.template_;
  AddDefaultTolerations(pod["spec"]);
  ASSIGN_OR_RETURN(Constraints constraints, Constraints::Of(pod["spec"]),
                   WithContext(_, "template.spec"));
  ASSIGN_OR_RETURN(Layers layers, Layers::Of(spec, request));
  return Blueprint{std::move(pod), std::move(constraints), std::move(layers),
                   NodeMentions(spec.configs), SelectorDigest(At(spec.template_, "spec"))};
}

Json TemplateView(const v1::Node& node) {
  Json addresses = Json::object();
  for (const v1::Address& address : node.addresses()) {
    addresses.emplace(address.type(), address.address());
  }
  return {{"name", node.name()},
          {"labels", StringMap(node.labels().begin(), node.labels().end())},
          {"annotations", StringMap(node.annotations().begin(), node.annotations().end())},
          {"addresses", addresses}};
}

void Furnish(const Blueprint& blueprint, const v1::Node& node, bool explain,
             v1::Placement& placement) {
  const Json view = TemplateView(node);
  placement.set_node(DumpJson(view));
  for (const StringMap& traits :
       {blueprint.layers.OverridesFor(node), blueprint.mentions.TraitsOf(view)}) {
    placement.mutable_fit()->mutable_traits()->insert(traits.begin(), traits.end());
  }
  placement.set_values(DumpJson(blueprint.layers.ValuesFor(node, Secrets::kIncluded)));
  placement.set_public_values(DumpJson(blueprint.layers.ValuesFor(node, Secrets::kLeftOut)));
  Json pod = blueprint.pod;
  blueprint.layers.OverrideContainers(node, pod["spec"]);
  PinToNode(pod["spec"], node.name());
  placement.set_pod(DumpJson(pod));
  if (explain) {
    for (v1::ValueOrigin& origin : blueprint.layers.OriginsFor(node)) {
      *placement.add_origins() = std::move(origin);
    }
  }
}

v1::Fit FitOf(const set_api::Spec& spec, const absl::StatusOr<Blueprint>& blueprint,
              const std::string& name, const v1::Node* node) {
  v1::Fit fit;
  fit.set_revoked(std::ranges::count(spec.revoked_nodes, name) > 0);
  if (node == nullptr) {
    fit.set_why_not("there is no such node");
    return fit;
  }
  if (fit.revoked()) {
    fit.set_why_not("it is in revokedNodes");
  } else if (blueprint.ok()) {
    fit = blueprint->constraints.Judge(*node);
    fit.set_selector_digest(blueprint->selector_digest);
  } else {
    fit.set_may_keep(true);
    fit.set_spec_invalid(true);
    fit.set_why_not("the spec is invalid");
  }
  fit.set_node_uid(node->uid());
  fit.set_held(std::ranges::count(spec.held_nodes, name) > 0);
  fit.set_cordoned(node->unschedulable());
  if (node->has_down_time()) *fit.mutable_down_time() = node->down_time();
  if (node->has_up_time()) *fit.mutable_up_time() = node->up_time();
  fit.set_reports_not_ready(node->reports_not_ready());
  const auto domain =
      node->labels().find(api::OrEmpty(api::OrEmpty(spec.rollout).per_domain).topology_key);
  if (domain != node->labels().end()) fit.set_domain(domain->second);
  return fit;
}

// The set rotates a node's user when the rollout reaches it, so the child must not do so itself.
std::string ChildUserSpec(set_api::AmqpUser user) {
  if (user.rotation) user.rotation->every.clear();
  if (user.rotation == set_api::Rotation()) user.rotation.reset();
  return DumpJson(ToJson(user));
}

}  // namespace

absl::StatusOr<v1::PlaceNodesResponse> PlaceNodes(const v1::PlaceNodesRequest& request,
                                                  const std::vector<NodePtr>& nodes) {
  const absl::StatusOr<Json> parsed = ParseJson(request.spec());
  const auto spec = api::Parse<set_api::Spec>(parsed.value_or(Json()));
  const absl::StatusOr<Blueprint> blueprint =
      parsed.ok() ? Prepare(spec, request) : WithContext(parsed.status(), "spec");
  v1::PlaceNodesResponse response;
  if (!blueprint.ok()) {
    *response.mutable_error() = rpc::ToProto(WithReason(blueprint.status(), kInvalidSpec));
  } else {
    if (spec.amqp_user) response.set_user_spec(ChildUserSpec(*spec.amqp_user));
    for (const set_api::FurtherUser& user : spec.amqp_users) {
      if (user.spec) (*response.mutable_further_user_specs())[user.as] = ChildUserSpec(*user.spec);
    }
    response.set_user_values(DumpJson(blueprint->layers.SharedValues()));
  }
  const Rivals rivals(request.rivals());
  for (int i = 0; const NodePtr& node : nodes) {
    v1::Placement& placement = *response.add_placements();
    *placement.mutable_fit() = FitOf(spec, blueprint, request.nodes(i++), node.get());
    if (const v1::Rival* rival = node == nullptr ? nullptr : rivals.On(*node)) {
      *placement.mutable_fit()->mutable_rival() = *rival;
    }
    if (blueprint.ok() && placement.fit().may_keep()) {
      Furnish(*blueprint, *node, request.explain(), placement);
    }
    RETURN_IF_ERROR(rpc::Hold(placement.ByteSizeLong()));
  }
  return response;
}

}  // namespace lockstep::nodes
