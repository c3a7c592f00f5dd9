#include "tests/e2e/daemonset_fixture/fixture.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "lib/base/marks.h"
#include "lib/kube/kubeconfig.h"
#include "tests/support/yaml.h"

namespace lockstep::e2e {
namespace {

const std::string& NodeOf(const Json& child) {
  return StringAt(child, "metadata", "annotations", marks::kNode);
}

std::string MountedSecret(const Json& pod) {
  return StringAt(At(pod, "spec", "volumes").at(0), "secret", "secretName");
}

}  // namespace

Json DaemonSetTest::ApplySet(std::string_view changes) {
  Json set = Yaml(R"(
apiVersion: lockstep.dev/v1
kind: ConfiguredDaemonSet
spec:
  template:
    spec:
      nodeSelector: {role: compute}
      containers: [{name: agent, image: "agent:1", volumeMounts: [{name: c, mountPath: /etc/c}]}]
      volumes: [{name: c, secret: {secretName: conf}}]
  amqpUser: {serverRef: {name: rabbit}, user: "u-{{ node.name }}"}
  values: {workers: 4}
  configs:
  - name: conf
    files:
      agent.conf: |
        host = {{ node.name }}
        workers = {{ values.workers }}
        transport_url = {{ amqp.transport_url }}
)");
  set["metadata"] = {{"name", kSet}, {"namespace", ns()}};
  set["spec"].merge_patch(Yaml(changes));
  return ApplyObject(set);
}

void DaemonSetTest::Start(int count, std::string_view changes) {
  AddServer();
  AddNodes(count, kCompute);
  ApplySet(changes);
  Eventually("every node is available", [&] { return IntAt(SetStatus(), "available") == count; });
  AwaitSet();
}

void DaemonSetTest::Change(std::string_view changes) {
  PatchObject(kSetKind, kSet, {{"spec", Yaml(changes)}});
}

void DaemonSetTest::SetImage(std::string_view image) {
  Json spec = Get(kSetKind, kSet)["spec"];
  spec["template"]["spec"]["containers"][0]["image"] = image;
  PatchObject(kSetKind, kSet, {{"spec", spec}});
}

void DaemonSetTest::RestartGateway(const Args& flags) {
  sandbox().Restart("gateway", flags);
  Eventually("the new gateway has planned for the set", [] {
    return sandbox().Metric("gateway", "lockstep_set_nodes", R"(state="desired")") > 0;
  });
}

StringMap DaemonSetTest::Problems() {
  StringMap reasons;
  const Json status = SetStatus();
  for (const Json& problem : At(status, "problems")) {
    reasons[StringAt(problem, "node")] = StringAt(problem, "reason");
  }
  return reasons;
}

StringMap DaemonSetTest::PodUids() {
  StringMap uids;
  for (const auto& [node, pod] : PodsByNode(kChildren)) uids[node] = UidOf(pod);
  return uids;
}

NodeNames DaemonSetTest::Restarted(const StringMap& before) {
  StringMap now = PodUids();
  NodeNames nodes;
  for (const auto& [node, uid] : before) {
    if (now[node] != uid) nodes.insert(node);
  }
  return nodes;
}

NodeNames DaemonSetTest::NodesWith(std::string_view kind) {
  NodeNames nodes;
  for (const Json& child : List(kind, kChildren)) {
    if (!NodeOf(child).empty()) nodes.insert(NodeOf(child));
  }
  return nodes;
}

Json DaemonSetTest::ChildOn(std::string_view kind, const std::string& node) {
  for (const Json& child : List(kind, kChildren)) {
    if (NodeOf(child) == node) return child;
  }
  throw Failure(absl::StrCat("no ", kind, " for ", node));
}

std::string DaemonSetTest::ConfigName(const std::string& node) {
  return MountedSecret(ChildOn("Pod", node));
}

std::string DaemonSetTest::ConfigText(const std::string& node) {
  return SecretData(ConfigName(node)).at("agent.conf");
}

void DaemonSetTest::AwaitConfig(const NodeNames& nodes, std::string_view text) {
  for (const std::string& node : nodes) {
    Eventually(absl::StrCat(node, " runs with ", text), [&] {
      const Json pod = ChildOn("Pod", node);
      return IsReady(pod) && absl::StrContains(SecretData(MountedSecret(pod))["agent.conf"], text);
    });
  }
}

Json DaemonSetTest::LosePod(const std::string& node) {
  const Json lost = ChildOn("Pod", node);
  Delete("Pod", NameOf(lost));
  Json pod;
  Eventually(node + " has another pod", [&] {
    pod = ChildOn("Pod", node);
    return UidOf(pod) != UidOf(lost);
  });
  return pod;
}

void DaemonSetTest::FinishDrain(const std::string& node) {
  std::vector<Json> pods;
  Eventually("the drain's pod runs on " + node, [&] {
    pods = ReadyPods("job-name=" + NameOf(ChildOn("Job", node)));
    return pods.size() == 1;
  });
  PatchObject("Pod", NameOf(pods[0]), {{"status", {{"phase", "Succeeded"}}}}, "status");
}

void DaemonSetTest::AwaitNothingOn(const std::string& node) {
  Eventually("nothing is left on " + node, [&] {
    return std::ranges::none_of(std::array{"Pod", "AMQPUser", "ManifestSet", "Secret", "Job"},
                                [&](const char* kind) { return NodesWith(kind).contains(node); });
  });
}

void DaemonSetTest::AwaitProblem(const std::string& node, std::string_view reason) {
  Eventually(absl::StrCat(node, " has the problem ", reason),
             [&] { return Problems()[node] == reason; });
}

std::vector<std::string> DaemonSetTest::Events(std::string_view reason) {
  std::map<int64_t, std::string> by_version;
  for (const Json& event : List("Event")) {
    if (event["involvedObject"]["kind"] != kSetKind || StringAt(event, "reason") != reason)
      continue;
    by_version[std::stoll(StringAt(event, "metadata", "resourceVersion"))] = event["message"];
  }
  std::vector<std::string> messages;
  messages.reserve(by_version.size());
  for (const auto& [version, message] : by_version) messages.push_back(message);
  return messages;
}

std::string DaemonSetTest::Drain(std::string_view image, std::string_view more) {
  return absl::StrReplaceAll(R"(
drain:
  $MORE
  jobTemplate:
    spec:
      backoffLimit: 0
      ttlSecondsAfterFinished: 0
      template: {spec: {containers: [{name: drain, image: "$IMAGE"}]}}
)",
                             {{"$IMAGE", image}, {"$MORE", more}});
}

AvailabilityWatch::AvailabilityWatch(const std::string& kubeconfig, const std::string& ns,
                                     StringMap domains)
    : domains_(std::move(domains)),
      pods_(std::make_unique<kube::Cache<view::Pod>>(
          kube::Client(kube::LoadConnection({.kubeconfig = kubeconfig}).value()), kube::kPods)) {
  pods_->OnChange([this](const view::Pod* before, const view::Pod* after) {
    Note(after == nullptr ? *before : *after, after != nullptr);
  });
  pods_->Start({ns});
  pods_->AwaitSync({});
}

void AvailabilityWatch::Note(const view::Pod& pod, bool exists) {
  const std::string& node = pod.destination;
  if (node.empty() || pod.controller.starts_with("Job/")) return;
  const bool available = exists && !pod.deleting && pod.ready_since;
  const absl::MutexLock lock(mu_);
  std::set<std::string>& uids = present_[node];
  uids.erase(pod.uid);
  if (exists) uids.insert(pod.uid);
  if (uids.size() > 1) doubled_.insert(node);
  if (!available && !available_.contains(node)) return;
  available_[node] = available;
  int overall = 0;
  std::map<std::string, int> by_domain;
  for (const auto& [name, up] : available_) {
    if (up) continue;
    most_ = std::max(most_, ++overall);
    const auto domain = domains_.find(name);
    if (domain != domains_.end()) {
      most_in_a_domain_ = std::max(most_in_a_domain_, ++by_domain[domain->second]);
    }
  }
}

NodeNames AvailabilityWatch::Doubled() {
  const absl::MutexLock lock(mu_);
  return doubled_;
}

int AvailabilityWatch::MostUnavailable() {
  const absl::MutexLock lock(mu_);
  return most_;
}

int AvailabilityWatch::MostUnavailableInADomain() {
  const absl::MutexLock lock(mu_);
  return most_in_a_domain_;
}

}  // namespace lockstep::e2e
