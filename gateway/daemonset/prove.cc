#include "gateway/daemonset/prove.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/kube/error.h"
#include "lib/manifest/state.h"
#include "lib/rpc/convert.h"

namespace lockstep::gateway::daemonset {
namespace {

using nodes::v1::CheckPodRequest;

nodes::v1::Dependency& AddDependency(const kube::Resource& resource, const std::string& name,
                                     CheckPodRequest& request) {
  nodes::v1::Dependency& dependency = *request.add_dependencies();
  dependency.set_kind(resource.kind);
  dependency.set_name(name);
  return dependency;
}

absl::Status AddIfLive(const kube::Client& client, const kube::Resource& resource,
                       const kube::Key& key, CheckPodRequest& request) {
  ASSIGN_OR_RETURN(const Json live, client.Find(resource, key));
  if (live.is_null() || manifest::IsDeleting(live)) return absl::OkStatus();
  nodes::v1::Dependency& dependency = AddDependency(resource, key.name, request);
  for (const char* section : {"data", "binaryData"}) {
    for (const auto& [name, value] : At(live, section).items()) dependency.add_keys(name);
  }
  return absl::OkStatus();
}

absl::Status AddDependencies(const kube::Client& client, const std::string& ns,
                             const preview::Successor& successor, CheckPodRequest& request) {
  for (const manifest::Reference& reference : manifest::References(successor.pod)) {
    const kube::Resource& resource = preview::ConfigResource(reference.kind);
    const auto own =
        std::ranges::find_if(successor.configs, [&](const preview::WantedConfig& config) {
          return config.resource == &resource && config.name == reference.name;
        });
    if (own == successor.configs.end()) {
      RETURN_IF_ERROR(AddIfLive(client, resource, {ns, reference.name}, request));
    } else {
      AddDependency(resource, own->name, request)
          .mutable_keys()
          ->Assign(own->files.begin(), own->files.end());
    }
  }
  for (const Json& volume : At(successor.pod, "spec", "volumes")) {
    const std::string& claim = StringAt(volume, "persistentVolumeClaim", "claimName");
    if (!claim.empty()) RETURN_IF_ERROR(AddIfLive(client, kube::kClaims, {ns, claim}, request));
  }
  return absl::OkStatus();
}

absl::Status AddQuotas(const kube::Client& client, const kube::Key& old_pod,
                       CheckPodRequest& request) {
  ASSIGN_OR_RETURN(const std::vector<Json> quotas,
                   client.List(kube::kResourceQuotas, {.ns = old_pod.ns}));
  if (quotas.empty()) return absl::OkStatus();
  for (const Json& quota : quotas) request.add_quotas(DumpJson(quota));
  ASSIGN_OR_RETURN(const Json pod, client.Find(kube::kPods, old_pod));
  request.set_old_pod(DumpJson(pod));
  return absl::OkStatus();
}

absl::Status DryRun(const kube::Client& client, const view::ConfiguredDaemonSet& set,
                    const preview::Assessment& node, CheckPodRequest& request) {
  Json pod = node.successor.pod;
  pod.merge_patch(preview::Parentage(set, node.children.node, node.placement.fit().node_uid()));
  // Under the name that the old pod has, the answer would not show what admission makes of it.
  pod["metadata"]["name"] = SuffixedName(kube::Key::Of(pod).name, "next", 63);
  const absl::StatusOr<Json> admitted = client.Create(kube::kPods, pod, {.dry_run = true});
  // The old pod's share of the quota is about to be free, which the API server cannot know.
  if (ReasonOf(admitted.status()) == kube::kQuotaExceeded) {
    request.set_quota_refusal(admitted.status().message());
    return absl::OkStatus();
  }
  if (absl::IsAlreadyExists(admitted.status())) return absl::OkStatus();
  RETURN_IF_ERROR(admitted.status());
  request.set_admitted_pod(DumpJson(*admitted));
  return preview::CheckMarksKept(pod, view::Marked(*admitted));
}

absl::Status Check(const Batch& batch, const preview::Assessment& node, CheckPodRequest& request) {
  const kube::Client& client = batch.observer.runtime.client();
  const kube::Key key = kube::Key::Of(node.successor.pod);
  request.set_pod(DumpJson(node.successor.pod));
  request.set_turns_ahead(batch.plans.TurnsAhead(node.children.node));
  RETURN_IF_ERROR(AddDependencies(client, key.ns, node.successor, request));
  const auto& foreign_pods = node.children.foreign_pods;
  RETURN_IF_ERROR(
      AddQuotas(client, foreign_pods.empty() ? key : foreign_pods.front()->key, request));
  ASSIGN_OR_RETURN(const Json live, client.Find(kube::kNodes, {.name = node.children.node}));
  const StringMap allocatable = AsStringMap(At(live, "status", "allocatable"));
  request.mutable_allocatable()->insert(allocatable.begin(), allocatable.end());
  ASSIGN_OR_RETURN(const nodes::v1::CheckPodResponse response, batch.deciders.check_pod(request));
  return rpc::FromProto(response.obstacle());
}

}  // namespace

absl::Status ProvePod(const Batch& batch, const preview::Assessment& node) {
  CheckPodRequest request;
  RETURN_IF_ERROR(
      WithContext(DryRun(batch.observer.runtime.client(), *batch.inputs.set, node, request),
                  "the new pod would be refused, so the old one stays"));
  return WithContext(Check(batch, node, request),
                     "the new pod cannot start yet, so the old one stays");
}

}  // namespace lockstep::gateway::daemonset
