// What sets store in clusters. If a value here changes, an upgrade renames or
// restarts something: change the code back, not the value.

#include <gmock/gmock.h>

#include "absl/strings/escaping.h"
#include "lib/preview/observe.h"
#include "lib/preview/saved_pod_page.h"
#include "lib/preview/successor.h"
#include "services/naming/naming.h"
#include "services/nodes/place.h"
#include "tests/support/status.h"
#include "tests/support/yaml.h"

namespace lockstep::preview {
namespace {

constexpr const char* kKey = "0123456789abcdef0123456789abcdef";

constexpr const char* kSet = R"(
metadata: {namespace: cloud, name: agent, uid: set-uid, annotations: {lockstep.dev/rotate: "1"}}
spec:
  template:
    metadata: {labels: {app: agent}}
    spec:
      nodeSelector: {role: compute}
      containers: [{name: agent, image: "agent:1"}]
      volumes: [{name: a, secret: {secretName: conf}}, {name: b, configMap: {name: public}}]
  amqpUser: {serverRef: {name: rabbit}, user: "u-{{ node.name }}"}
  values: {workers: 4, ratio: 1.5, pools: [a, b]}
  valuesFrom: [{name: db, secretRef: {name: db}}]
  overrides:
  - selector: {matchLabels: {role: compute}}
    values: {workers: 8}
    containers: [{name: agent, env: [{name: MODE, value: fast}]}]
  configs:
  - {name: conf, files: {a.conf: "{{ amqp.password }} {{ values.db.password }}"}}
  - name: public
    kind: ConfigMap
    files: {b.conf: "{{ node.name }} {{ values.workers }} {{ values.ratio }} {{ values.pools }}"}
)";

class OneSecret final : public Sources {
 public:
  absl::StatusOr<Source> Read(const std::string& /*node*/, const kube::Resource& /*resource*/,
                              const kube::Key& /*key*/) const override {
    return Source{.data =
                      std::make_shared<const StringMap>(StringMap{{"password", "db-password"}})};
  }
  absl::StatusOr<bool> Exists(const std::string& /*node*/, const kube::Resource& /*resource*/,
                              const kube::Key& /*key*/) const override {
    return true;
  }
  absl::StatusOr<bool> IsNamespaced(const std::string& /*api_version*/,
                                    const std::string& /*kind*/) const override {
    return true;
  }
};

Inputs InputsOf(std::string_view changes = "{}") {
  static const OneSecret sources;
  const kube::Client unused({});
  Json set = Yaml(kSet);
  set.merge_patch(Yaml(changes));
  return ReadInputs(OwnCaches(unused).caches, sources,
                    std::make_shared<const view::ConfiguredDaemonSet>(set),
                    {.naming_key = Secret(kKey)});
}

Successor SuccessorOf(const Inputs& inputs) {
  const auto node = std::make_shared<nodes::v1::Node>();
  node->set_name("a.example.com");
  node->set_uid("node-uid");
  (*node->mutable_labels())["role"] = "compute";
  nodes::v1::PlaceNodesRequest request;
  request.set_spec(DumpJson(inputs.set->spec_json));
  request.mutable_sources()->Add(inputs.sources.begin(), inputs.sources.end());
  request.add_nodes(node->name());
  const User user{
      std::make_shared<const view::AmqpUser>(Yaml("metadata: {name: child}")),
      PackedMap(StringMap{{"username", "u-a.example.com"}, {"password", "amqp-password"}})};
  const Children children{.node = node->name(), .users = {{"", user}}};
  const Deciders here{.render = [](const auto& texts) { return naming::Render(texts); },
                      .name_versions = naming::NameVersions};
  nodes::v1::PlaceNodesResponse placed = nodes::PlaceNodes(request, {node}).value();
  return RenderSuccessors(here, inputs, request, placed, {children}).at(0);
}

TEST(Golden, ChildNames) {
  EXPECT_EQ(ChildKey({"cloud", "agent"}, "a.example.com").ToString(),
            "cloud/agent-a-example-com-s0srp0b8");
  EXPECT_EQ(ChildKey({"cloud", std::string(63, 's')}, "a").name,
            std::string(54, 's') + "-ayjzskdy");
  EXPECT_EQ(State::KeyFor({"cloud", "agent"}).ToString(), "cloud/agent-lockstep-state");
}

TEST(Golden, ConfigNamesAndContent) {
  const Successor successor = SuccessorOf(InputsOf());
  ASSERT_OK(successor.error);
  ASSERT_EQ(successor.configs.size(), 2);
  EXPECT_EQ(Json::parse(successor.configs[0].manifest_to_create), Yaml(R"(
apiVersion: v1
data: {a.conf: YW1xcC1wYXNzd29yZCBkYi1wYXNzd29yZA==}
immutable: true
kind: Secret
metadata:
  annotations: {lockstep.dev/holds: '{"child":"u-a.example.com"}', lockstep.dev/node: a.example.com,
    lockstep.dev/owner: ConfiguredDaemonSet/agent, lockstep.dev/version-of: conf}
  labels: {lockstep.dev/set: agent}
  name: conf-qsq3rzxt8k
  namespace: cloud
)"));
  EXPECT_EQ(Json::parse(successor.configs[1].manifest_to_create), Yaml(R"(
apiVersion: v1
data: {b.conf: 'a.example.com 8 1.5 ["a","b"]'}
immutable: true
kind: ConfigMap
metadata:
  annotations: {lockstep.dev/node: a.example.com, lockstep.dev/owner: ConfiguredDaemonSet/agent,
    lockstep.dev/version-of: public}
  labels: {lockstep.dev/set: agent}
  name: public-y47vgpmf3z
  namespace: cloud
)"));
}

TEST(Golden, PodWithItsHashAndRevision) {
  const Successor successor = SuccessorOf(InputsOf());
  EXPECT_EQ(successor.pod, Yaml(R"(
apiVersion: v1
kind: Pod
metadata:
  annotations: {lockstep.dev/holds: '{"child":"u-a.example.com"}', lockstep.dev/node: a.example.com,
    lockstep.dev/owner: ConfiguredDaemonSet/agent, lockstep.dev/pod-hash: p59qmjx2h7, lockstep.dev/revision: 0wwx0wwbcz}
  labels: {app: agent, lockstep.dev/set: agent}
  name: agent-a-example-com-s0srp0b8
  namespace: cloud
spec:
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - matchFields:
          - key: metadata.name
            operator: In
            values: [a.example.com]
  containers:
  - env:
    - {name: MODE, value: fast}
    image: agent:1
    name: agent
  nodeSelector: {role: compute}
  tolerations:
  - {effect: NoExecute, key: node.kubernetes.io/not-ready, operator: Exists}
  - {effect: NoExecute, key: node.kubernetes.io/unreachable, operator: Exists}
  - {effect: NoSchedule, key: node.kubernetes.io/disk-pressure, operator: Exists}
  - {effect: NoSchedule, key: node.kubernetes.io/memory-pressure, operator: Exists}
  - {effect: NoSchedule, key: node.kubernetes.io/pid-pressure, operator: Exists}
  - {effect: NoSchedule, key: node.kubernetes.io/unschedulable, operator: Exists}
  volumes:
  - name: a
    secret: {secretName: conf-qsq3rzxt8k}
  - configMap: {name: public-y47vgpmf3z}
    name: b
)"));
  EXPECT_EQ(ToJson(successor.users.at("")),
            Yaml("{serverRef: {name: rabbit}, user: u-a.example.com}"));
}

TEST(Golden, PolicyAndARestoreChangeNoPod) {
  EXPECT_EQ(SuccessorOf(InputsOf(R"(
metadata: {uid: restored, generation: 7, labels: {team: x}}
spec: {rollout: {maxUnavailable: 5}, drain: {timeout: 1h}, removalLimit: 1, revokedNodes: [b],
       heldNodes: [c], revisionHistoryLimit: 2, takeOver: {selector: {matchLabels: {a: b}}}}
)"))
                .pod,
            SuccessorOf(InputsOf()).pod);
}

// A set's record keeps this memo. If it no longer matched, a Job that its TTL removed would rerun.
TEST(Golden, MemoOfAFinishedJob) {
  naming::v1::DecideRequest request;
  request.mutable_policy()->set_field_manager("lockstep");
  request.set_wanted(DumpJson(Yaml(R"(
apiVersion: batch/v1
kind: Job
metadata: {name: migrate}
spec: {ttlSecondsAfterFinished: 5, template: {spec: {containers: [{name: c, image: "migrate:1"}]}}}
)")));
  request.set_memo("nsc770tgkq");
  EXPECT_EQ(naming::Decide(request).value().action(), naming::v1::DecideResponse::ACTION_KEEP);
  request.set_memo("another");
  EXPECT_EQ(naming::Decide(request).value().action(), naming::v1::DecideResponse::ACTION_CREATE);
}

TEST(Golden, SavedPods) {
  const std::string entry =
      R"({"copied":true,"credential":"c","hash":"h","holds":{"child":"u"},"revision":"r",)"
      R"("selector":"s","template":"template_x","traits":{"overrides[0]":"d"},"updatedMicros":1,)"
      R"("versions":{"Secret":{"conf":"conf-1"}}})";
  const SavedPod expected{.pod_template = "{}",
                          .versions = {{{"Secret", "conf"}, "conf-1"}},
                          .holds = {{"child", "u"}},
                          .copied = true,
                          .credential = "c",
                          .hash = "h",
                          .revision = "r",
                          .traits = {{"overrides[0]", "d"}},
                          .selector_digest = "s",
                          .update_time = absl::FromUnixMicros(1)};
  EXPECT_EQ(SavedPodPage::FromData({{"a", entry}, {"template_x", "{}"}}).Get("a"), expected);
  EXPECT_EQ(expected.Encode("template_x"), entry);
  EXPECT_EQ(SavedPodPage::SecretName("agent", 0), "agent-lockstep-pods-0");
}

TEST(Golden, StateSecret) {
  // Every field of FleetRecord, in the wire format.
  std::string record;
  ASSERT_TRUE(absl::Base64Unescape("CgJyMRICCAEaCQoBYRICCAIYASIGCgFiEgFqKAM=", &record));
  ASSERT_OK_AND_ASSIGN(const State state,
                       State::FromData({{"naming-key", kKey}, {"record", record}}));
  EXPECT_EQ(state.record.rollout_revision(), "r1");
  EXPECT_EQ(state.record.rollout_start_time().seconds(), 1);
  ASSERT_EQ(state.record.removals_size(), 1);
  EXPECT_EQ(state.record.removals(0).node(), "a");
  EXPECT_EQ(state.record.removals(0).admit_time().seconds(), 2);
  EXPECT_TRUE(state.record.removals(0).closed());
  ASSERT_EQ(state.record.waivers_size(), 1);
  EXPECT_EQ(state.record.waivers(0).job_uid(), "j");
  EXPECT_EQ(state.record.approvals_used(), 3);
  EXPECT_EQ(state.ToData(), Json({{"naming-key", absl::Base64Escape(kKey)},
                                  {"record", absl::Base64Escape(record)}}));
}

}  // namespace
}  // namespace lockstep::preview
