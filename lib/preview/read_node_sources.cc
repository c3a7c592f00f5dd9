#include <algorithm>

#include "lib/base/parallel.h"
#include "lib/base/status.h"
#include "lib/preview/draft.h"
#include "lib/rpc/batch.h"
#include "lib/rpc/convert.h"

namespace lockstep::preview {
namespace {

constexpr size_t kReadsAtOnce = 16;

absl::Status ReadValues(const Inputs& inputs, Draft& draft, nodes::v1::NodeSources& own) {
  for (const auto& entry : inputs.set->spec.values_from) {
    const auto name = draft.successor->names.find(ReferenceOf(entry));
    if (name == draft.successor->names.end()) continue;
    ASSIGN_OR_RETURN(Source source,
                     inputs.reader->Read(draft.children->node, ConfigResource(name->first.kind),
                                         {inputs.set->key.ns, name->second}),
                     WithContext(_, "valuesFrom"));
    *own.add_sources() = ValueSourceOf(entry, *source.data);
    if (!source.holds.empty()) draft.held_sources.push_back(std::move(source));
  }
  return absl::OkStatus();
}

// A pod that waits for a volume of its own would use up the budget, and so hold up other nodes.
absl::Status CheckNeeds(const Inputs& inputs, const Draft& draft) {
  const Json pod = ParseJson(draft.placement->pod()).value_or(Json());
  for (const manifest::Need& need : manifest::NeedsOf(At(pod, "spec"))) {
    const auto name = draft.successor->names.find(need.reference);
    const bool is_claim = need.reference.kind == manifest::kClaim;
    // Claims are not cached. While a pod runs, the check before its replacement covers them.
    if (name == draft.successor->names.end() || (is_claim && draft.children->pod != nullptr)) {
      continue;
    }
    const kube::Resource& resource = is_claim ? kube::kClaims : ConfigResource(need.reference.kind);
    const auto is_that_config = [&](const api::configured_daemon_set::Config& config) {
      return &ConfigResource(config.kind) == &resource && config.name == name->second;
    };
    if (std::ranges::any_of(inputs.set->spec.configs, is_that_config)) continue;
    const kube::Key key{inputs.set->key.ns, name->second};
    ASSIGN_OR_RETURN(const bool exists, inputs.reader->Exists(draft.children->node, resource, key));
    if (!exists) return WithContext(SourceNotFound(resource, key), "template");
  }
  return absl::OkStatus();
}

absl::Status PlaceAgain(const Deciders& deciders, const Inputs& inputs,
                        const nodes::v1::PlaceNodesRequest& request, Drafts& drafts) {
  ASSIGN_OR_RETURN(
      nodes::v1::PlaceNodesResponse placed,
      rpc::AnsweringAll(request.nodes_size(), &nodes::v1::PlaceNodesResponse::placements_size,
                        deciders.place_nodes(request)));
  RETURN_IF_ERROR(rpc::FromProto(placed.error()));
  for (int i = 0; Draft& draft : drafts) {
    nodes::v1::Placement& placement = *placed.mutable_placements(i++);
    // The Node has changed between the two calls, and that brings a new plan.
    if (placement.node() != draft.placement->node()) {
      draft.successor->error = absl::AbortedError("the Node has changed");
      continue;
    }
    *draft.placement = std::move(placement);
    for (const auto& source : request.node_sources().at(draft.children->node).sources()) {
      (*draft.placement->mutable_fit()->mutable_traits())["valuesFrom." + source.name()] =
          inputs.DigestOf(StringMap(source.data().begin(), source.data().end()));
    }
  }
  return absl::OkStatus();
}

}  // namespace

void ReadNodeSources(const Deciders& deciders, const Inputs& inputs,
                     const nodes::v1::PlaceNodesRequest& place, Drafts& drafts) {
  if (drafts.empty() || drafts.front().successor->names.empty()) return;
  std::vector<nodes::v1::NodeSources> own(drafts.size());
  ParallelFor(drafts.size(), kReadsAtOnce, [&](size_t i) {
    absl::Status status = ReadValues(inputs, drafts[i], own[i]);
    if (status.ok()) status = CheckNeeds(inputs, drafts[i]);
    Successor& successor = *drafts[i].successor;
    (absl::IsNotFound(status) ? successor.missing_source : successor.error) = status;
  });

  nodes::v1::PlaceNodesRequest request = place;
  request.clear_nodes();
  for (size_t i = 0; i < drafts.size(); ++i) {
    const Successor& successor = *drafts[i].successor;
    if (!successor.error.ok() || !successor.missing_source.ok() || own[i].sources().empty())
      continue;
    request.add_nodes(drafts[i].children->node);
    (*request.mutable_node_sources())[drafts[i].children->node] = std::move(own[i]);
  }
  DropUnfinished(drafts);
  if (request.nodes().empty()) return;
  const absl::Status placed = PlaceAgain(deciders, inputs, request, drafts);
  for (Draft& draft : drafts) draft.successor->error.Update(placed);
  DropUnfinished(drafts);
}

}  // namespace lockstep::preview
