#include "services/naming/kinds.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "lib/manifest/references.h"
#include "lib/manifest/state.h"
#include "services/naming/input.h"

namespace lockstep::naming {
namespace {

using manifest::FindCondition;
using manifest::IsTrue;

v1::Progress Make(v1::Progress::State state, std::string_view message = "") {
  v1::Progress progress;
  progress.set_state(state);
  progress.set_message(message);
  return progress;
}

v1::Progress Ready() { return Make(v1::Progress::STATE_READY); }
v1::Progress Pending(std::string_view why) { return Make(v1::Progress::STATE_PROGRESSING, why); }
v1::Progress Failed(std::string_view why) { return Make(v1::Progress::STATE_FAILED, why); }

std::string Explain(const Json& condition) {
  const std::string& message = StringAt(condition, "message");
  return message.empty() ? StringAt(condition, "reason") : message;
}

// Some controllers say for each condition, and not for the whole status, which spec it is about.
bool HasOutdatedCondition(const Json& live) {
  return std::ranges::any_of(std::array{"Ready", "Stalled"}, [&](const char* type) {
    const auto observed = IntAt(FindCondition(At(live, "status"), type), "observedGeneration");
    return observed && observed < IntAt(live, "metadata", "generation");
  });
}

// The arguments name the status fields that count its pods.
v1::Progress RolloutProgress(const Json& live, int64_t desired, const char* total,
                             const char* updated, const char* available) {
  const auto count = [&](const char* field) { return IntAt(live, "status", field).value_or(0); };
  const Json& strategy = At(live, "spec", "updateStrategy");
  const int64_t due = StringAt(strategy, "type") == "OnDelete"
                          ? 0
                          : desired - IntAt(strategy, "rollingUpdate", "partition").value_or(0);
  if (count(updated) < due) {
    return Pending(absl::StrCat(count(updated), " of ", due, " pods are updated"));
  }
  if (count(total) > desired) return Pending("old pods are still running");
  if (count(available) < desired) {
    return Pending(absl::StrCat(count(available), " of ", desired, " pods are available"));
  }
  return Ready();
}

v1::Progress WorkloadProgress(const Json& live, std::string_view kind) {
  if (kind == "DaemonSet.apps") {
    return RolloutProgress(live, IntAt(live, "status", "desiredNumberScheduled").value_or(0),
                           "currentNumberScheduled", "updatedNumberScheduled", "numberAvailable");
  }
  const Json& progressing = FindCondition(At(live, "status"), "Progressing");
  if (StringAt(progressing, "reason") == "ProgressDeadlineExceeded") {
    return Failed(Explain(progressing));
  }
  return RolloutProgress(live, IntAt(live, "spec", "replicas").value_or(1), "replicas",
                         kind == "ReplicaSet.apps" ? "replicas" : "updatedReplicas",
                         "availableReplicas");
}

}  // namespace

int StageOf(const Json& object) {
  static const std::map<std::string, int, std::less<>> stages = {
      {"Namespace", 0},
      {"CustomResourceDefinition", 0},
      {"ResourceQuota", 1},
      {"LimitRange", 1},
      {"NetworkPolicy", 1},
      {"PriorityClass", 1},
      {"RuntimeClass", 1},
      {"StorageClass", 1},
      {"IngressClass", 1},
      {"PersistentVolume", 1},
      {"ClusterRole", 1},
      {"Role", 1},
      {"Secret", 2},
      {"ConfigMap", 2},
      {"ServiceAccount", 3},
      {"ClusterRoleBinding", 3},
      {"RoleBinding", 3},
      {"PersistentVolumeClaim", 3},
      {"Service", 3},
      // A policy must not meet requests before its parameters exist.
      {"MutatingAdmissionPolicyBinding", 6},
      {"ValidatingAdmissionPolicyBinding", 6},
      // These may send requests to the workloads before them.
      {"APIService", 6},
      {"MutatingWebhookConfiguration", 6},
      {"ValidatingWebhookConfiguration", 6},
  };
  // Kubernetes deletes a token whose account does not exist.
  if (StringAt(object, "type") == "kubernetes.io/service-account-token") return 4;
  const auto found = stages.find(StringAt(object, "kind"));
  // A custom kind may have one of these names too.
  if (found != stages.end() && IsBuiltIn(object)) return found->second;
  return manifest::PodTemplate(object) == nullptr ? 4 : 5;
}

bool IsPrecious(const Json& object) {
  const std::string kind = GroupKind(object);
  return kind == "PersistentVolumeClaim" || kind == "PersistentVolume" || kind == "Namespace" ||
         kind == "CustomResourceDefinition.apiextensions.k8s.io";
}

bool IsBinding(const Json& object) {
  const std::string kind = GroupKind(object);
  return kind == "RoleBinding.rbac.authorization.k8s.io" ||
         kind == "ClusterRoleBinding.rbac.authorization.k8s.io";
}

bool CanBePrerequisite(const Json& other) {
  static const std::set<std::string> kinds = {
      "Namespace",      "ResourceQuota", "LimitRange",  "PriorityClass",           "RuntimeClass",
      "ServiceAccount", "Role",          "ClusterRole", "CustomResourceDefinition"};
  return kinds.contains(StringAt(other, "kind"));
}

bool IsPrerequisite(const Json& other, const Json& object) {
  const std::string& kind = StringAt(other, "kind");
  const std::string& name = StringAt(other, "metadata", "name");
  const std::string& ns = StringAt(object, "metadata", "namespace");
  if (kind == "Namespace") return name == ns;
  if (kind == "CustomResourceDefinition") {
    return StringAt(object, "kind") == StringAt(other, "spec", "names", "kind") &&
           StringAt(object, "apiVersion").starts_with(StringAt(other, "spec", "group") + "/");
  }
  const std::string& other_ns = StringAt(other, "metadata", "namespace");
  if (!other_ns.empty() && other_ns != ns) return false;
  if (kind == "ResourceQuota") return true;
  if (IsBinding(object)) {
    return kind == StringAt(object, "roleRef", "kind") &&
           name == StringAt(object, "roleRef", "name");
  }
  const bool is_pod = GroupKind(object) == "Pod";
  if (kind == "LimitRange") return is_pod || GroupKind(object) == "PersistentVolumeClaim";
  const auto pod_names = [&](std::string_view named_kind, const char* field) {
    return is_pod && kind == named_kind && StringAt(object, "spec", field) == name;
  };
  return pod_names("ServiceAccount", "serviceAccountName") ||
         pod_names("PriorityClass", "priorityClassName") ||
         pod_names("RuntimeClass", "runtimeClassName");
}

bool IsBuiltIn(const Json& object) {
  static const std::set<std::string, std::less<>> dotted_groups = {"admissionregistration.k8s.io",
                                                                   "apiextensions.k8s.io",
                                                                   "apiregistration.k8s.io",
                                                                   "certificates.k8s.io",
                                                                   "coordination.k8s.io",
                                                                   "discovery.k8s.io",
                                                                   "flowcontrol.apiserver.k8s.io",
                                                                   "networking.k8s.io",
                                                                   "node.k8s.io",
                                                                   "rbac.authorization.k8s.io",
                                                                   "resource.k8s.io",
                                                                   "scheduling.k8s.io",
                                                                   "storage.k8s.io"};
  const std::string_view version = StringAt(object, "apiVersion");
  const std::string_view group = version.substr(0, version.find('/'));
  // The group of a custom resource always has a dot.
  return !absl::StrContains(group, '.') || dotted_groups.contains(group);
}

std::string PropagationFor(const Json& live, const Json& successor) {
  if (GroupKind(live) == "StatefulSet.apps" && !successor.is_null()) {
    // Pods that the successor does not select would be strays, and hold the names that it needs.
    const Json& selector = At(successor, "spec", "selector");
    if (selector == At(live, "spec", "selector") ||
        (At(selector, "matchExpressions").empty() &&
         std::ranges::includes(AsStringMap(At(live, "spec", "template", "metadata", "labels")),
                               AsStringMap(At(selector, "matchLabels"))))) {
      return "Orphan";
    }
  }
  // A workload's pods go first, so that old and new never run together. A custom resource's own
  // controller may have an order to keep, which the garbage collector would not.
  const std::string kind = GroupKind(live);
  if (kind.ends_with(".apps") || kind.ends_with(".batch") || kind == "ReplicationController") {
    return "Foreground";
  }
  // No controller would bring back what a ConfigMap and its like own, so a replacement keeps that.
  const bool has_controller = !IsBuiltIn(live) || kind == "Service" || kind == "Pod";
  return successor.is_null() || has_controller || IsPrecious(live) ? "Background" : "Orphan";
}

Json WithoutHeldAllocations(Json successor, const Json& live) {
  if (GroupKind(live) != "Service" || !At(successor, "spec").is_object()) return successor;
  Json& spec = successor["spec"];
  const Json& old = At(live, "spec");
  const std::string& address = StringAt(old, "clusterIP");
  if (address != "None" && !address.empty() &&
      (StringAt(spec, "clusterIP") == address || At(spec, "clusterIPs") == At(old, "clusterIPs"))) {
    spec.erase("clusterIP");
    spec.erase("clusterIPs");
  }
  // Any other type may not have node ports, and the trial must show that.
  const std::string& type = StringAt(spec, "type");
  if (type != "NodePort" && type != "LoadBalancer") return successor;
  std::set<std::optional<int64_t>> held = {IntAt(old, "healthCheckNodePort")};
  for (const Json& port : At(old, "ports")) held.insert(IntAt(port, "nodePort"));
  held.erase(std::nullopt);
  if (held.contains(IntAt(spec, "healthCheckNodePort"))) spec.erase("healthCheckNodePort");
  if (!spec.contains("ports")) return successor;
  for (Json& port : spec["ports"]) {
    if (held.contains(IntAt(port, "nodePort"))) port.erase("nodePort");
  }
  return successor;
}

Json Restorable(Json live) {
  const std::string kind = GroupKind(live);
  if ((kind == "Pod" || kind == "Job.batch") && manifest::HasEnded(live)) return {};
  // The server derived these from the old UID.
  if (kind == "Job.batch" && !BoolAt(live, "spec", "manualSelector").value_or(false)) {
    const Json labels = {
        {"labels", {{"controller-uid", nullptr}, {"batch.kubernetes.io/controller-uid", nullptr}}}};
    live.merge_patch({{"metadata", labels},
                      {"spec", {{"selector", nullptr}, {"template", {{"metadata", labels}}}}}});
  }
  StripServerFields(live);
  return live;
}

v1::Progress ProgressOf(const Json& live) {
  if (live.is_null()) return Failed("it is gone");
  const std::string kind = GroupKind(live);
  const Json& status = At(live, "status");
  const bool workload = kind == "Deployment.apps" || kind == "StatefulSet.apps" ||
                        kind == "DaemonSet.apps" || kind == "ReplicaSet.apps";
  const std::optional<int64_t> observed = IntAt(status, "observedGeneration");
  const bool reports_generation = observed || workload || kind.ends_with(".lockstep.dev");
  if ((reports_generation && observed < IntAt(live, "metadata", "generation")) ||
      HasOutdatedCondition(live)) {
    return Pending("its controller has not seen the change yet");
  }
  if (workload) return WorkloadProgress(live, kind);
  if (kind == "Job.batch") {
    if (IsTrue(status, "Failed")) return Failed(Explain(FindCondition(status, "Failed")));
    const bool suspended = BoolAt(live, "spec", "suspend").value_or(false);
    return suspended || IsTrue(status, "Complete") ? Ready() : Pending("it has not finished");
  }
  const std::string& phase = StringAt(status, "phase");
  if (kind == "PersistentVolumeClaim") {
    return phase == "Bound" ? Ready() : Pending("it is not bound");
  }
  if (kind == "CustomResourceDefinition.apiextensions.k8s.io") {
    return IsTrue(status, "Established") ? Ready() : Pending("it is not established");
  }
  if (kind == "Pod") {
    if (phase == "Failed") return Failed("it has failed");
    return phase == "Succeeded" || IsTrue(status, "Ready") ? Ready() : Pending("it is not ready");
  }
  if (IsTrue(status, "Stalled")) return Failed(Explain(FindCondition(status, "Stalled")));
  if (IsTrue(status, "Reconciling")) return Pending(Explain(FindCondition(status, "Reconciling")));
  const Json& ready = FindCondition(status, "Ready");
  // Until its issuer has seen it, a Certificate has no conditions at all.
  if (ready.is_null() && kind.starts_with("Certificate.") &&
      At(live, "spec").contains("secretName")) {
    return Pending("it has not been issued");
  }
  return ready.is_null() || IsTrue(status, "Ready") ? Ready() : Pending(Explain(ready));
}

}  // namespace lockstep::naming
