#include "lib/preview/ask.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "lib/base/marks.h"
#include "lib/base/status.h"
#include "lib/preview/describe.h"
#include "lib/rpc/batch.h"
#include "lib/rpc/convert.h"

namespace lockstep::preview {
namespace {

namespace v1 = nodes::v1;

// The version before the current one stays, so that a revert finds it.
constexpr int kOldVersionsKept = 1;

naming::v1::VersionGroup DescribeVersions(const Assessment& node) {
  naming::v1::VersionGroup group;
  group.set_keep(kOldVersionsKept);
  for (const Version& version : node.children.configs) {
    naming::v1::StoredVersion& stored = *group.add_versions();
    stored.set_kind(version.resource->kind);
    stored.set_name(version.config->key.name);
    stored.set_version_of(version.config->Mark(marks::kVersionOf));
    *stored.mutable_create_time() = rpc::ToProto(version.config->created);
    stored.set_in_use(version.in_use);
    stored.set_current(std::ranges::any_of(node.successor.configs, [&](const WantedConfig& wanted) {
      return wanted.resource == version.resource && wanted.name == stored.name();
    }));
  }
  return group;
}

absl::Status FindCollectable(const Deciders& deciders, std::vector<Assessment>& nodes) {
  naming::v1::CollectVersionsRequest request;
  // There is no grace period, so no difference between our clock and the API server's may matter.
  *request.mutable_now() = rpc::ToProto(absl::Now() + absl::Hours(24));
  std::vector<Assessment*> asking;
  for (Assessment& node : nodes) {
    if (std::ranges::count(node.step.actions(), v1::ACTION_COLLECT_CONFIGS) > 0 &&
        node.children.configs.size() > node.successor.configs.size()) {
      *request.add_groups() = DescribeVersions(node);
      asking.push_back(&node);
    }
  }
  if (asking.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const auto response,
                   rpc::AnsweringAll(request.groups_size(),
                                     &naming::v1::CollectVersionsResponse::collections_size,
                                     deciders.collect_versions(request)));
  for (int i = 0; i < response.collections_size(); ++i) {
    for (const naming::v1::StoredVersion& removable : response.collections(i).removable()) {
      std::ranges::copy_if(asking[i]->children.configs, std::back_inserter(asking[i]->collectable),
                           [&](const Version& version) {
                             return version.resource->kind == removable.kind() &&
                                    version.config->key.name == removable.name();
                           });
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Assessments> Assess(const Deciders& deciders, const Inputs& inputs,
                                   const NodePlanCache& plans, std::vector<Children> nodes,
                                   const v1::Revision& revision, absl::Time now) {
  v1::PlaceNodesRequest place;
  *place.mutable_revision() = revision;
  place.set_spec(DumpJson(inputs.set->spec_json));
  place.mutable_sources()->Assign(inputs.sources.begin(), inputs.sources.end());
  place.mutable_rivals()->Assign(inputs.rivals.begin(), inputs.rivals.end());
  for (const Children& children : nodes) place.add_nodes(children.node);
  ASSIGN_OR_RETURN(v1::PlaceNodesResponse placed,
                   rpc::AnsweringAll(place.nodes_size(), &v1::PlaceNodesResponse::placements_size,
                                     deciders.place_nodes(place)));
  std::vector<Successor> successors = RenderSuccessors(deciders, inputs, place, placed, nodes);

  Assessments result{.spec_error = rpc::FromProto(placed.error())};
  v1::PlanNodesRequest plan;
  *plan.mutable_set() = inputs.SetStateAt(now);
  for (int i = 0; i < place.nodes_size(); ++i) {
    result.nodes.push_back({.children = std::move(nodes[i]),
                            .placement = std::move(*placed.mutable_placements(i)),
                            .successor = std::move(successors[i])});
    *plan.add_instances() = DescribeNode(result.nodes.back(), inputs, plans);
  }
  ASSIGN_OR_RETURN(v1::PlanNodesResponse planned,
                   rpc::AnsweringAll(plan.instances_size(), &v1::PlanNodesResponse::steps_size,
                                     deciders.plan_nodes(plan)));
  for (int i = 0; i < planned.steps_size(); ++i) {
    result.nodes[i].step = std::move(*planned.mutable_steps(i));
  }
  RETURN_IF_ERROR(FindCollectable(deciders, result.nodes));
  return result;
}

}  // namespace lockstep::preview
