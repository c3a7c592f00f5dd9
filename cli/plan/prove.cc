#include "cli/plan/prove.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/kube/error.h"
#include "lib/rpc/convert.h"

namespace lockstep::cli {
namespace {

// Whether the input changes something for which admission may refuse a pod.
bool ChangesAdmission(const Overlay& overlay) {
  const kube::Resource kinds[] = {kube::kNamespaces,
                                  {"v1", "ServiceAccount", ""},
                                  {"v1", "LimitRange", ""},
                                  {"node.k8s.io/v1", "RuntimeClass", ""},
                                  {"scheduling.k8s.io/v1", "PriorityClass", ""}};
  return std::ranges::any_of(kinds, [&](const auto& kind) { return overlay.ChangesAny(kind); });
}

}  // namespace

absl::Status PodProver::Prove(const preview::Assessment& node) {
  // An old pod makes room in a quota, so nodes without one are a variant of their own.
  std::set<std::string> variant = {node.children.pod == nullptr ? "" : "old pod"};
  for (const auto& [trait, digest] : node.placement.fit().traits()) {
    if (trait.starts_with("overrides[")) variant.insert(trait);
  }
  Request request;
  {
    const absl::MutexLock lock(mu_);
    if (!admitted_.contains(variant)) admitted_.emplace(variant, Admit(node));
    ASSIGN_OR_RETURN(request, admitted_.at(variant));
  }
  request.set_pod(DumpJson(node.successor.pod));
  RETURN_IF_ERROR(AddDependencies(node, request));
  const StringMap allocatable = view_.FindNode(node.children.node)->allocatable.Unpack();
  request.mutable_allocatable()->insert(allocatable.begin(), allocatable.end());
  ASSIGN_OR_RETURN(const auto response, view_.deciders().check_pod(request));
  return WithContext(rpc::FromProto(response.obstacle()), "the new pod could not start");
}

std::set<std::string> PodProver::missing_rights() {
  const absl::MutexLock lock(mu_);
  return missing_rights_;
}

bool PodProver::NoteMissingRight(const absl::Status& status) {
  const std::string right = kube::MissingRight(status);
  if (!right.empty()) missing_rights_.insert(right);
  return !right.empty();
}

absl::StatusOr<PodProver::Request> PodProver::Admit(const preview::Assessment& node) {
  Json pod = node.successor.pod;
  pod["metadata"]["name"] = SuffixedName(view_.inputs().set->key.name, "next", 63);
  const absl::StatusOr<Json> admitted =
      view_.snapshot().client().Create(kube::kPods, pod, {.dry_run = true});
  const absl::Status& refusal = admitted.status();
  const bool input_may_mend_it =
      ReasonOf(refusal) == kube::kNamespaceMissing ||
      (absl::IsPermissionDenied(refusal) && ChangesAdmission(view_.overlay()));
  Request request;
  if (admitted.ok()) {
    request.set_admitted_pod(DumpJson(*admitted));
  } else if (ReasonOf(refusal) == kube::kQuotaExceeded) {
    request.set_quota_refusal(refusal.message());
  } else if (!NoteMissingRight(refusal) && !input_may_mend_it && !absl::IsAlreadyExists(refusal)) {
    return WithContext(refusal, "the new pod would be refused");
  }
  RETURN_IF_ERROR(AddQuotas(node.children, request));
  return request;
}

absl::Status PodProver::AddQuotas(const preview::Children& children, Request& request) {
  const kube::Client& client = view_.snapshot().client();
  const auto quotas = client.List(kube::kResourceQuotas, {.ns = view_.inputs().set->key.ns});
  if (NoteMissingRight(quotas.status())) return absl::OkStatus();
  RETURN_IF_ERROR(quotas.status());
  for (const Json& quota : *quotas) {
    // Only its controller knows what a changed quota's status will be.
    if (view_.overlay().Changes(kube::kResourceQuotas, kube::Key::Of(quota))) continue;
    request.add_quotas(DumpJson(quota));
  }
  const auto& old_pod =
      children.foreign_pods.empty() ? children.pod : children.foreign_pods.front();
  if (request.quotas().empty() || old_pod == nullptr) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Json manifest, client.Find(kube::kPods, old_pod->key));
  request.set_old_pod(DumpJson(manifest));
  return absl::OkStatus();
}

absl::Status PodProver::AddDependencies(const preview::Assessment& node, Request& request) const {
  std::map<manifest::Reference, std::vector<std::string>> keys;
  for (const preview::WantedConfig& config : node.successor.configs) {
    keys[{config.resource->kind, config.name}] = config.files;
  }
  const auto own = keys;
  for (const manifest::Need& need : manifest::NeedsOf(At(node.successor.pod, "spec"))) {
    if (own.contains(need.reference)) continue;
    const auto& [kind, name] = need.reference;
    const kube::Resource& resource =
        kind == manifest::kClaim ? kube::kClaims : preview::ConfigResource(kind);
    const kube::Key key{view_.inputs().set->key.ns, name};
    ASSIGN_OR_RETURN(const bool exists, view_.Exists(node.children.node, resource, key));
    if (!exists) continue;
    std::vector<std::string>& present = keys[need.reference];
    for (const std::string& wanted : need.keys) {
      const absl::StatusOr<preview::Source> source = view_.Read(node.children.node, resource, key);
      if (!absl::IsNotFound(source.status())) RETURN_IF_ERROR(source.status());
      // One that is only expected is taken to come with every key.
      if (!source.ok() || source->data->contains(wanted)) present.push_back(wanted);
    }
  }
  for (const auto& [reference, present] : keys) {
    nodes::v1::Dependency& dependency = *request.add_dependencies();
    dependency.set_kind(reference.kind);
    dependency.set_name(reference.name);
    dependency.mutable_keys()->Assign(present.begin(), present.end());
  }
  return absl::OkStatus();
}

}  // namespace lockstep::cli
