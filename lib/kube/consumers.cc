#include "lib/kube/consumers.h"

#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "lib/base/marks.h"
#include "lib/base/status.h"
#include "lib/base/time.h"
#include "lib/kube/error.h"
#include "lib/manifest/state.h"

namespace lockstep::kube {
namespace {

// Owners come before what they make, so that nothing which they make meanwhile is missed.
const Resource kWorkloads[] = {
    {"apps/v1", "Deployment", "deployments"},
    {"apps/v1", "StatefulSet", "statefulsets"},
    {"apps/v1", "DaemonSet", "daemonsets"},
    {"batch/v1", "CronJob", "cronjobs"},
    {"apps/v1", "ReplicaSet", "replicasets"},
    {"apps/v1", "ControllerRevision", "controllerrevisions"},
    kJobs,
    {"v1", "ReplicationController", "replicationcontrollers"},
    {"v1", "ServiceAccount", "serviceaccounts"},
    {"networking.k8s.io/v1", "Ingress", "ingresses"},
    kAmqpServers,
    kAmqpUsers,
    kConfiguredDaemonSets,
};

Consumer Describe(const Json& object, Consumer::Role role) {
  const Json& metadata = At(object, "metadata");
  Consumer consumer{
      .kind = StringAt(object, "kind"),
      .name = StringAt(metadata, "name"),
      .role = role,
      .created =
          ParseTimestamp(StringAt(metadata, "creationTimestamp")).value_or(absl::UnixEpoch()),
      .references = manifest::References(object),
      .held = manifest::HeldUsers(object)};
  for (const Json& owner : At(metadata, "ownerReferences")) {
    if (BoolAt(owner, "controller").value_or(false)) {
      consumer.controller = absl::StrCat(StringAt(owner, "kind"), "/", StringAt(owner, "name"));
    }
  }
  return consumer;
}

// The old revisions from which a workload starts pods although its own template has moved on.
class RevisionsInForce {
 public:
  void Learn(const Json& workload) {
    if (manifest::IsDeleting(workload)) return;
    const std::string& kind = StringAt(workload, "kind");
    // Pods below a partition return as the current revision, until the rollout has passed them.
    if (kind == "StatefulSet" &&
        StringAt(workload, "spec", "updateStrategy", "type") != "OnDelete") {
      controller_revisions_.insert(StringAt(workload, "status", "currentRevision"));
    }
    // A paused Deployment makes no new ReplicaSet, and scales up its latest one instead.
    if (kind == "Deployment" && BoolAt(workload, "spec", "paused").value_or(false)) {
      paused_[StringAt(workload, "metadata", "uid")] = RevisionNumber(workload);
    }
  }

  bool Contains(const Json& revision) const {
    const std::string& kind = StringAt(revision, "kind");
    if (kind == "ControllerRevision") {
      return controller_revisions_.contains(StringAt(revision, "metadata", "name"));
    }
    const auto is_latest_of = [&](const Json& owner) {
      const auto deployment = paused_.find(StringAt(owner, "uid"));
      return deployment != paused_.end() && deployment->second == RevisionNumber(revision);
    };
    return kind == "ReplicaSet" &&
           std::ranges::any_of(At(revision, "metadata", "ownerReferences"), is_latest_of);
  }

 private:
  static const std::string& RevisionNumber(const Json& object) {
    return StringAt(object, "metadata", "annotations", "deployment.kubernetes.io/revision");
  }

  std::set<std::string> controller_revisions_;
  // The revision number of each paused Deployment, by its UID.
  std::map<std::string, std::string> paused_;
};

Consumer::Role RoleOf(const Json& object, const RevisionsInForce& revisions) {
  if (manifest::PodTemplate(object) == nullptr) return Consumer::Role::kReader;
  const bool superseded = manifest::IsHistory(object) && !revisions.Contains(object);
  return superseded || manifest::IsDeleting(object) ? Consumer::Role::kHistory
                                                    : Consumer::Role::kTemplate;
}

// The CLI also works where Lockstep is not installed. An account with few rights is then refused
// the list, so only discovery can tell.
bool IsNotInstalled(const Client& client, const Resource& resource, const absl::Status& listed) {
  if (resource.api_version != marks::kApiVersion) return false;
  if (ReasonOf(listed) == kUnknownResource) return true;
  return ReasonOf(client.Send({.path = "/apis/" + resource.api_version}).status()) ==
         kUnknownResource;
}

}  // namespace

absl::Status ForEachWorkload(const Client& client, const ListOptions& options,
                             ConsumerVisitor visit) {
  RevisionsInForce revisions;
  const auto visit_object = [&](const Json& object) {
    revisions.Learn(object);
    visit(Describe(object, RoleOf(object, revisions)));
  };
  absl::Status forbidden;
  for (const Resource& resource : kWorkloads) {
    const absl::Status listed = WithContext(
        client.ForEach(resource, options, visit_object).status(), "listing " + resource.plural);
    if (listed.ok() || IsNotInstalled(client, resource, listed)) continue;
    if (!absl::IsPermissionDenied(listed)) return listed;
    forbidden.Update(listed);
  }
  return forbidden;
}

absl::Status ForEachPod(const Client& client, const ListOptions& options, ConsumerVisitor visit) {
  const auto visit_pod = [&](const Json& pod) {
    if (!manifest::HasEnded(pod)) visit(Describe(pod, Consumer::Role::kPod));
  };
  return WithContext(client.ForEach(kPods, options, visit_pod).status(), "listing pods");
}

}  // namespace lockstep::kube
