#include "gateway/daemonset/save.h"

#include <algorithm>

#include "lib/base/marks.h"
#include "lib/preview/version1.h"
#include "lib/rpc/convert.h"

namespace lockstep::gateway::daemonset {
namespace {

const std::string& HashOf(const preview::Successor& successor) {
  return StringAt(successor.pod, "metadata", "annotations", preview::kPodHash);
}

bool RunsSuccessor(const preview::Assessment& node) {
  const std::string& hash = HashOf(node.successor);
  return !hash.empty() && node.children.pod->Mark(preview::kPodHash) == hash;
}

bool RunsSavedPod(const preview::Children& children) {
  return children.saved && children.saved->hash == children.pod->Mark(preview::kPodHash);
}

bool IsMarked(const view::Pod& pod, const preview::SavedPod& saved) {
  return pod.Held() == saved.holds && pod.known_to_autoscaler;
}

void NoteFit(const nodes::v1::Fit& fit, preview::SavedPod& saved) {
  saved.traits = {fit.traits().begin(), fit.traits().end()};
  saved.selector_digest = fit.may_keep() ? fit.selector_digest() : "";
}

absl::StatusOr<std::string> ReadSecretConfigs(const Observer& observer, const std::string& ns,
                                              const preview::SavedPod& saved) {
  std::string text;
  for (const auto& [config, version] : saved.versions) {
    if (config.kind != kube::kSecrets.kind) continue;
    ASSIGN_OR_RETURN(const Json live,
                     observer.runtime.client().Find(kube::kSecrets, {ns, version}));
    const std::shared_ptr<const StringMap> files = view::DecodeData(live);
    for (const auto& [name, content] : *files) text += content;
  }
  return text;
}

// A pod that was never saved may lack its holds on shared users too, and its sources have moved on.
absl::Status FindSharedHolds(const Observer& observer, const preview::Inputs& inputs,
                             const view::Pod& pod, preview::SavedPod& saved) {
  for (const auto& [amqp_user, current] : inputs.SourceHolds()) {
    if (saved.holds.contains(amqp_user)) continue;
    ASSIGN_OR_RETURN(const std::string text, ReadSecretConfigs(observer, pod.key.ns, saved));
    const auto secrets =
        observer.runtime.secrets().Find(view::OwnedBy(kube::kAmqpUsers, {pod.key.ns, amqp_user}));
    saved.holds[amqp_user] = preview::UsernameInUnmarkedPod(pod, text, secrets).value_or(current);
  }
  return absl::OkStatus();
}

absl::StatusOr<preview::SavedPod> CopyRunningPod(const Observer& observer,
                                                 const preview::Inputs& inputs,
                                                 const preview::Assessment& node) {
  const preview::Children& children = node.children;
  ASSIGN_OR_RETURN(Json live, observer.runtime.client().Find(kube::kPods, children.pod->key));
  if (StringAt(live, "metadata", "uid") != children.pod->uid) {
    return absl::AbortedError("the pod has gone");
  }
  // Whoever added these to the running pod will do so again.
  live["metadata"].erase("finalizers");
  preview::SavedPod::Versions versions;
  for (const preview::Version& version : children.configs) {
    if (std::ranges::count(children.pod->references, version.Reference()) == 0) continue;
    versions[version.PlainReference()] = version.config->key.name;
  }
  preview::SavedPod saved = preview::SavedPod::Of(std::move(live), std::move(versions));
  saved.copied = true;
  NoteFit(node.placement.fit(), saved);
  RETURN_IF_ERROR(FindSharedHolds(observer, inputs, *children.pod, saved));
  return saved;
}

}  // namespace

preview::SavedPod SaveSuccessor(const preview::Inputs& inputs, const preview::Assessment& node) {
  const preview::Successor& successor = node.successor;
  const std::optional<preview::SavedPod>& last = node.children.saved;
  preview::SavedPod saved;
  if (last && last->hash == HashOf(successor) && !last->copied) {
    saved = *last;
  } else {
    preview::SavedPod::Versions versions;
    for (const preview::WantedConfig& config : successor.configs) {
      versions[{config.resource->kind, config.version_of}] = config.name;
    }
    saved = preview::SavedPod::Of(successor.pod, std::move(versions), successor.names);
  }
  if (node.step.has_successor_update_time()) {
    saved.update_time = rpc::FromProto(node.step.successor_update_time());
  }
  saved.holds = successor.holds;
  saved.revision = inputs.revision;
  saved.credential = node.children.PublishedSecrets();
  NoteFit(node.placement.fit(), saved);
  return saved;
}

bool NeedsSaving(const preview::Inputs& inputs, const preview::Assessment& node) {
  const preview::Children& children = node.children;
  const bool is_going =
      node.step.forget_pod() || node.step.report().phase() == nodes::v1::Report::PHASE_DEPARTING;
  if (children.pod == nullptr || is_going) return false;
  if (!RunsSavedPod(children) || !IsMarked(*children.pod, *children.saved)) return true;
  return RunsSuccessor(node) && SaveSuccessor(inputs, node) != *children.saved;
}

absl::StatusOr<preview::SavedPod> SaveExistingPod(const Observer& observer,
                                                  const preview::Inputs& inputs,
                                                  const preview::Assessment& node) {
  const preview::Children& children = node.children;
  preview::SavedPod saved;
  if (RunsSuccessor(node)) {
    saved = SaveSuccessor(inputs, node);
  } else if (RunsSavedPod(children)) {
    saved = *children.saved;
  } else {
    ASSIGN_OR_RETURN(saved, CopyRunningPod(observer, inputs, node));
  }
  if (IsMarked(*children.pod, saved)) return saved;
  Json annotations = {{marks::kHolds, saved.holds.empty() ? Json() : Json(DumpJson(saved.holds))}};
  if (!children.pod->known_to_autoscaler) annotations[view::kDaemonSetPod] = "true";
  const Json patch = {{"metadata", {{"uid", children.pod->uid}, {"annotations", annotations}}}};
  const absl::Status patched = observer.runtime.pods().Patch(children.pod->key, patch).status();
  if (!absl::IsNotFound(patched)) RETURN_IF_ERROR(WithContext(patched, "annotating the pod"));
  return saved;
}

}  // namespace lockstep::gateway::daemonset
