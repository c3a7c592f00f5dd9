// A healthy pod is not given up for a successor that cannot start.

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tests/e2e/daemonset_fixture/fixture.h"
#include "tests/support/admission.h"

namespace lockstep::e2e {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;

class Successor : public DaemonSetTest {
 protected:
  void Mount(std::string_view source) {
    Change(absl::StrCat("template: {spec: {volumes: [{name: c, secret: {secretName: conf}}, ",
                        "{name: more, ", source, "}]}}"));
  }
  static std::string Requesting(std::string_view cpu) {
    return absl::StrCat("template: {spec: {containers: [{name: agent, image: i, ",
                        "resources: {requests: {cpu: ", cpu, "}}}]}}");
  }
  void AddMutation(std::string_view resource, std::string_view condition, std::string_view patch) {
    AddPolicy(*this, "Mutating", resource, "CREATE",
              absl::StrCat("reinvocationPolicy: Never\n",
                           "matchConditions: [{name: only, expression: ", DumpJson(condition),
                           "}]\n", "mutations: [{patchType: JSONPatch, jsonPatch: {expression: ",
                           DumpJson(patch), "}}]"));
  }
};

TEST_F(Successor, WaitsForASecretAKeyOrAClaimAndChangesNoUserMeanwhile) {
  Start(2);
  const StringMap before = PodUids();
  Change("{rollout: {paused: true}, amqpUser: {user: 'new-{{ node.name }}'}}");
  Mount("persistentVolumeClaim: {claimName: data}");
  Change("rollout: {paused: false}");
  EXPECT_THAT(AwaitSetReason("ClaimMissing"), HasSubstr("data"));
  Mount("secret: {secretName: tls, items: [{key: crt, path: crt}]}");
  EXPECT_THAT(AwaitSetReason("SecretNotFound"), HasSubstr("tls"));
  Apply("{apiVersion: v1, kind: Secret, metadata: {name: tls}, stringData: {key: x}}");
  EXPECT_THAT(AwaitSetReason("KeyNotFound"), HasSubstr("crt"));
  EXPECT_THAT(Restarted(before), IsEmpty());
  EXPECT_THAT(LosePod("node-1")["spec"]["volumes"].dump(), Not(HasSubstr("tls")));
  AwaitConfig({"node-1"}, "rabbit://u-node-1:");
  EXPECT_THAT(broker().Users(), ElementsAre("u-node-0", "u-node-1"));

  Patch("Secret", "tls", "stringData: {crt: x}");
  AwaitConfig({"node-0", "node-1"}, "rabbit://new-node-");
}

TEST_F(Successor, WaitsForRoomOnTheNodeAndInTheQuota) {
  Apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: cpu}, spec: {hard: {cpu: 2}}}");
  Start(2, Requesting("1") + "\nrollout: {maxUnavailable: 2}");
  const StringMap before = PodUids();
  Change(Requesting("100"));
  EXPECT_THAT(AwaitSetReason("NodeTooSmall"), HasSubstr("100 of cpu"));
  Change(Requesting("2"));
  EXPECT_THAT(AwaitSetReason("QuotaExceeded"), HasSubstr("ResourceQuota cpu"));
  EXPECT_THAT(Restarted(before), IsEmpty());

  // Either node fits, but not both.
  Patch("ResourceQuota", "cpu", "spec: {hard: {cpu: 3}}");
  Eventually("one is updated and the other waits", [&] {
    return SetStatus()["updated"] == 1 && SetStatus()["available"] == 2 && Problems().size() == 1;
  });
  EXPECT_THAT(Restarted(before), SizeIs(1));

  // It never has room for an old pod and its successor at once.
  Patch("ResourceQuota", "cpu", "spec: {hard: {cpu: 4}}");
  EXPECT_EQ(AwaitSet()["status"]["updated"], 2);
}

TEST_F(Successor, CountsWhatALimitRangeAddsAgainstTheQuota) {
  Apply(
      "{apiVersion: v1, kind: ResourceQuota, metadata: {name: cpu}, spec: {hard: {requests.cpu: "
      "1}}}");
  Apply(
      "{apiVersion: v1, kind: LimitRange, metadata: {name: cpu}, "
      "spec: {limits: [{type: Container, defaultRequest: {cpu: 500m}}]}}");
  Start(2);
  const StringMap before = PodUids();
  Change("template: {spec: {containers: [{name: agent, image: i}, {name: second, image: i}]}}");
  EXPECT_THAT(AwaitSetReason("QuotaExceeded"), HasSubstr("ResourceQuota cpu"));
  EXPECT_THAT(Restarted(before), IsEmpty());
}

TEST_F(Successor, ANodeThatFailsItsCheckHoldsUpNoRotation) {
  Apply("{apiVersion: v1, kind: Secret, metadata: {name: extra}, stringData: {key: x}}");
  Start(2, R"({rollout: {canary: {nodes: 1}}, overrides: [{nodeNames: [node-0], containers:
      [{name: agent, env: [{name: A, valueFrom: {secretKeyRef: {name: extra, key: key}}}]}]}]})");
  Delete("Secret", "extra");
  RestartGateway();
  Annotate(kSetKind, kSet, "lockstep.dev/rotate", "now");
  AwaitConfig({"node-1"}, "rabbit://u-node-1-");
  AwaitSetReason("SecretNotFound");
  AwaitConfig({"node-0"}, "rabbit://u-node-0:");
}

TEST_F(Successor, ANewNodesPodSaysWhatTheSchedulerOrTheKubeletDoes) {
  AddServer();
  AddNodes(1, kCompute);
  const auto await_problem = [&](std::string_view text) {
    Eventually(text,
               [&] { return absl::StrContains(DumpJson(At(SetStatus(), "problems")), text); });
  };
  ApplySet(Requesting("100"));
  await_problem("Insufficient cpu");
  Delete(kSetKind, kSet);
  AwaitGone(kSetKind, kSet);
  ApplySet("template: {spec: {volumes: [{name: c, secret: {secretName: absent}}]}}");
  await_problem("absent");
}

TEST_F(Successor, AKeyThatAdmissionAddsToItsConfigIsAccepted) {
  AddMutation("secrets", "has(object.data)",
              R"([JSONPatch{op: "add", path: "/data/ca", value: "eA=="}])");
  Eventually("the policy is in force", [&] {
    const Output probe = Kubectl({"create", "secret", "generic", "probe", "--from-literal=a=b",
                                  "--dry-run=server", "-o", "json"});
    return absl::StrContains(probe.out, "eA==");
  });
  Start(1,
        "{amqpUser: null, configs: [{name: conf, files: {agent.conf: 'workers = {{ values.workers "
        "}}'}}]}");
  Change("values: {workers: 8}");
  AwaitConfig({"node-0"}, "workers = 8");
  EXPECT_TRUE(SecretData(ConfigName("node-0")).contains("ca"));
  AwaitSet();
  ExpectQuiet(absl::Seconds(1));
}

TEST_F(Successor, ThatAdmissionWouldStripOfItsHashIsNotMadeAgainAndAgain) {
  Start(1);
  const StringMap before = PodUids();
  AddMutation("pods", "has(object.metadata.annotations)",
              R"([JSONPatch{op: "remove", path: "/metadata/annotations/lockstep.dev~1pod-hash"}])");
  Eventually("the policy is in force", [&] {
    const Output probe =
        Kubectl({"run", "probe", "--image=i", "--annotations=lockstep.dev/pod-hash=x",
                 "--dry-run=server", "-o", "json"});
    return probe.exit_code == 0 && !absl::StrContains(probe.out, "pod-hash");
  });
  SetImage("agent:2");
  EXPECT_THAT(AwaitSetReason("AdmissionEdited"), HasSubstr("lockstep.dev/pod-hash"));
  EXPECT_THAT(Restarted(before), IsEmpty());
}

}  // namespace
}  // namespace lockstep::e2e
