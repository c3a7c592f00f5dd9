#include "lib/preview/successor.h"

#include <algorithm>

#include "lib/base/crypto.h"
#include "lib/base/marks.h"
#include "lib/base/status.h"
#include "lib/preview/draft.h"
#include "lib/rpc/batch.h"
#include "lib/rpc/convert.h"

namespace lockstep::preview {
namespace {

naming::v1::Bundle BundleFor(const Draft& draft) {
  const Children& children = *draft.children;
  naming::v1::Bundle bundle;
  bundle.set_scope(children.node);
  for (const Json& config : draft.configs) bundle.add_manifests(DumpJson(config));
  bundle.add_manifests(DumpJson(draft.successor->pod));
  for (const Version& version : children.configs) {
    if (version.config->deleting) continue;
    naming::v1::LiveVersion& live = *bundle.add_live();
    live.set_kind(version.resource->kind);
    live.set_name(version.config->key.name);
    live.set_version_of(version.config->Mark(marks::kVersionOf));
    live.set_digest(version.config->digest);
  }
  return bundle;
}

// A name follows from the content that we send. A version of that name is therefore the wanted one,
// even if admission has edited it since.
bool Exists(const naming::v1::NamedManifest& named, const Children& children) {
  return named.reused() || std::ranges::any_of(children.configs, [&](const Version& version) {
           return !version.config->deleting &&
                  version.Reference() == manifest::Reference{named.kind(), named.name()};
         });
}

absl::Status UseNames(const naming::v1::NamedBundle& bundle, const Draft& draft) {
  RETURN_IF_ERROR(rpc::FromProto(bundle.error()));
  RETURN_IF_ERROR(
      rpc::CheckAnswers(bundle.manifests_size(), static_cast<int>(draft.configs.size()) + 1));
  for (int i = 0; const Json& rendered : draft.configs) {
    const naming::v1::NamedManifest& named = bundle.manifests(i++);
    WantedConfig& config = draft.successor->configs.emplace_back(
        WantedConfig{.resource = &ConfigResource(named.kind()),
                     .name = named.name(),
                     .version_of = named.version_of(),
                     .manifest_to_create = Exists(named, *draft.children) ? "" : named.manifest()});
    for (const char* section : {"stringData", "data"}) {
      for (const auto& [file, text] : At(rendered, section).items()) config.files.push_back(file);
    }
  }
  ASSIGN_OR_RETURN(draft.successor->pod, ParseJson(bundle.manifests().rbegin()->manifest()));
  return absl::OkStatus();
}

void NameConfigs(const Deciders& deciders, const Inputs& inputs, Drafts& drafts) {
  if (drafts.empty() || drafts.front().configs.empty()) return;
  naming::v1::NameVersionsRequest request;
  request.set_key(inputs.state.naming_key.Reveal());
  for (const Draft& draft : drafts) *request.add_bundles() = BundleFor(draft);
  const absl::StatusOr<naming::v1::NameVersionsResponse> response =
      rpc::AnsweringAll(request.bundles_size(), &naming::v1::NameVersionsResponse::bundles_size,
                        deciders.name_versions(request));
  for (int i = 0; Draft& draft : drafts) {
    draft.successor->error =
        response.ok() ? UseNames(response->bundles(i++), draft) : response.status();
  }
  DropUnfinished(drafts);
}

void BeginPod(const view::ConfiguredDaemonSet& set, Draft& draft) {
  Json& pod = draft.successor->pod = ParseJson(draft.placement->pod()).value_or(Json());
  MarkAsChild(pod, kube::kPods, set.key, draft.children->node);
  manifest::RewriteReferences(pod, draft.successor->names);
  // Its own holds replace those that the template lists, until the pod has been hashed.
  draft.successor->holds = view::Marked(pod).Held();
  MarkAsHolding(pod, OwnHolds(draft));
}

void FinishPod(const Inputs& inputs, Draft& draft) {
  Json& pod = draft.successor->pod;
  const std::string hash = ShortHash(DumpJson(pod));
  pod["metadata"]["annotations"].update({{kPodHash, hash}, {kRevision, inputs.revision}});
  // A template can encode a password past recognition, so the pod holds whatever its sources do.
  // That is left out of the hash, since a rotation that changes no config must restart no pod.
  StringMap holds = OwnHolds(draft);
  holds.merge(inputs.SourceHolds());
  for (Source& source : draft.held_sources) holds.merge(source.holds);
  holds.merge(draft.successor->holds);
  MarkAsHolding(pod, holds);
  draft.successor->holds = std::move(holds);
}

}  // namespace

api::manifest_set::Spec Successor::ResourcesSpec(const view::ConfiguredDaemonSet& set,
                                                 const view::ManifestSet* live) const {
  api::manifest_set::Spec spec{.service_account_name = set.spec.service_account_name,
                               .resources = api::List<Json>(resources)};
  if (live == nullptr) return spec;
  for (const Json& old : live->spec.resources) {
    const std::string& kind = StringAt(old, "kind");
    const std::string& name = StringAt(old, "metadata", "name");
    const bool is_wanted = std::ranges::any_of(resources, [&](const Json& wanted) {
      return StringAt(wanted, "kind") == kind && StringAt(wanted, "metadata", "name") == name;
    });
    // One that does not work is of no use to the old pod, and would keep the rest from being ready.
    const bool works = std::ranges::any_of(live->status.objects, [&](const auto& object) {
      return object.kind == kind && object.name == name && object.ready;
    });
    if (!is_wanted && works) spec.resources.push_back(old);
  }
  return spec;
}

std::vector<Successor> RenderSuccessors(const Deciders& deciders, const Inputs& inputs,
                                        const nodes::v1::PlaceNodesRequest& place,
                                        nodes::v1::PlaceNodesResponse& placed,
                                        absl::Span<const Children> nodes) {
  const view::ConfiguredDaemonSet& set = *inputs.set;
  std::vector<Successor> successors(nodes.size());
  Drafts drafts;
  for (size_t i = 0; i < nodes.size(); ++i) {
    nodes::v1::Placement& placement = *placed.mutable_placements(static_cast<int>(i));
    if (!placement.fit().may_keep() || set.deleting) continue;
    successors[i].error = placed.has_error() ? rpc::FromProto(placed.error()) : inputs.source_error;
    drafts.push_back({.children = &nodes[i], .placement = &placement, .successor = &successors[i]});
  }
  DropUnfinished(drafts);

  RenderPrerequisites(deciders, inputs, placed, drafts);
  ReadNodeSources(deciders, inputs, place, drafts);
  RenderConfigs(deciders, inputs, drafts);
  for (Draft& draft : drafts) BeginPod(set, draft);
  NameConfigs(deciders, inputs, drafts);
  for (Draft& draft : drafts) FinishPod(inputs, draft);
  return successors;
}

}  // namespace lockstep::preview
