#include "lib/apply/usage.h"

#include "lib/base/status.h"
#include "lib/base/time.h"
#include "lib/kube/error.h"
#include "lib/manifest/state.h"

namespace lockstep::apply {
namespace {

// Owners come before what they make, for the same reason as pods come last.
const kube::Resource kReferrers[] = {
    {"apps/v1", "Deployment", "deployments"},
    {"apps/v1", "StatefulSet", "statefulsets"},
    {"apps/v1", "DaemonSet", "daemonsets"},
    {"batch/v1", "CronJob", "cronjobs"},
    {"apps/v1", "ReplicaSet", "replicasets"},
    {"apps/v1", "ControllerRevision", "controllerrevisions"},
    kube::kJobs,
    {"v1", "ReplicationController", "replicationcontrollers"},
    {"v1", "ServiceAccount", "serviceaccounts"},
    {"networking.k8s.io/v1", "Ingress", "ingresses"},
    kube::kAmqpServers,
    kube::kAmqpUsers,
    kube::kConfiguredDaemonSets,
};

}  // namespace

absl::Status Usage::ReadWorkloads() {
  if (read_workloads_) return absl::OkStatus();
  for (const kube::Resource& resource : kReferrers) {
    // The CLI also works where Lockstep is not installed.
    if (resource.api_version == kube::kAmqpUsers.api_version &&
        ReasonOf(context_.catalog.Find(resource.api_version, resource.kind).status()) ==
            kube::kUnknownResource) {
      continue;
    }
    RETURN_IF_ERROR(Read(resource));
  }
  read_workloads_ = true;
  return absl::OkStatus();
}

absl::Status Usage::ReadPods() {
  if (!read_pods_) RETURN_IF_ERROR(Read(kube::kPods));
  read_pods_ = true;
  return absl::OkStatus();
}

absl::Status Usage::Read(const kube::Resource& resource) {
  const bool pods = resource.kind == kube::kPods.kind;
  const auto visit = [&](const Json& object) {
    if (pods && manifest::HasEnded(object)) return;
    const std::string& name = StringAt(object, "metadata", "name");
    for (const manifest::Reference& reference : manifest::References(object)) {
      std::string& user = users_[reference];
      if (user.empty() && !manifest::IsHistory(object)) user = resource.kind + "/" + name;
      if (!pods) continue;
      const auto created = ParseTimestamp(StringAt(object, "metadata", "creationTimestamp"));
      pods_.emplace(reference, std::pair(name, created.value_or(absl::UnixEpoch())));
    }
  };
  return WithContext(context_.observer.ForEach(resource, {.ns = ns_}, visit).status(),
                     "finding what is in use");
}

std::string Usage::UserOf(const manifest::Reference& config) const {
  const auto found = users_.find(config);
  return found == users_.end() ? "" : found->second;
}

std::vector<std::string> Usage::PodsBefore(const manifest::Reference& config,
                                           absl::Time time) const {
  std::vector<std::string> names;
  for (auto [pod, end] = pods_.equal_range(config); pod != end; ++pod) {
    if (pod->second.second < time) names.push_back(pod->second.first);
  }
  return names;
}

}  // namespace lockstep::apply
