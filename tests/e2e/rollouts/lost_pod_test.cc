// A node that has not had its turn gets a lost pod back as it was.

#include "tests/e2e/daemonset_fixture/fixture.h"

namespace lockstep::e2e {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;

class LostPod : public DaemonSetTest {
 protected:
  static std::string ImageOf(const Json& pod) {
    return StringAt(pod["spec"]["containers"][0], "image");
  }
  void ExpectItReturnsAsItWas(const std::string& node) {
    const std::string config = ConfigName(node);
    EXPECT_EQ(ImageOf(LosePod(node)), "agent:1");
    EXPECT_EQ(ConfigName(node), config);
    AwaitConfig({node}, "workers = 4");
  }
  void DeletePodOn(const std::string& node) {
    const std::string pod = NameOf(ChildOn("Pod", node));
    Delete("Pod", pod);
    AwaitGone("Pod", pod);
  }
};

TEST_F(LostPod, DuringASoakAndAHalt) {
  Start(2, "rollout: {canary: {nodes: 1, soak: 1h}}");
  Change("values: {workers: 8}");
  AwaitSetReason("CanarySoaking");
  ExpectItReturnsAsItWas("node-1");
  SetImage("sandbox-crash");
  AwaitSetReason("RolloutHalted");
  ExpectItReturnsAsItWas("node-1");

  // The kubelet ends a pod that it evicts, and does not delete it.
  const Json evicted = ChildOn("Pod", "node-1");
  PatchObject("Pod", NameOf(evicted), {{"status", {{"phase", "Failed"}}}}, "status");
  Eventually("it is replaced", [&] { return UidOf(ChildOn("Pod", "node-1")) != UidOf(evicted); });
  AwaitConfig({"node-1"}, "workers = 4");
}

TEST_F(LostPod, WhenTheChangeAndTheLossBothHappenWhileTheGatewayIsDown) {
  Start(1,
        "{amqpUser: null, configs: null, template: {spec: {volumes: null, containers: [{name: "
        "agent, image: 'agent:1'}]}}}");
  sandbox().Kill("gateway");
  Change("rollout: {paused: true}");
  SetImage("agent:2");
  DeletePodOn("node-0");
  sandbox().Start("gateway");
  Eventually("the node has a pod", [&] { return ReadyPods().size() == 1; });
  EXPECT_EQ(ImageOf(ChildOn("Pod", "node-0")), "agent:1");
}

TEST_F(LostPod, ThatWasNeverSavedIsCopiedWhileItRuns) {
  Start(1);
  sandbox().Kill("gateway");
  Delete("Secret", "agent-lockstep-pods-0");
  Change("{rollout: {paused: true}, values: {workers: 8}}");
  SetImage("agent:2");
  sandbox().Start("gateway");
  AwaitSetReason("Paused");
  ExpectItReturnsAsItWas("node-0");
}

TEST_F(LostPod, ThatItsTurnHasDeletedIsNotBroughtBackByTheNextGateway) {
  Start(1);
  const std::string pod = NameOf(ChildOn("Pod", "node-0"));
  Annotate("Pod", pod, kPodStuck, "true");
  SetImage("agent:2");
  Eventually("it is told to end",
             [&] { return Get("Pod", pod)["metadata"].contains("deletionTimestamp"); });
  sandbox().Kill("gateway");
  Delete("Secret", "agent-lockstep-pods-0");
  const Mark restart;
  RestartGateway();
  ExpectQuiet(absl::ZeroDuration());
  Annotate("Pod", pod, kPodStuck, nullptr);
  AwaitSet();
  EXPECT_EQ(ImageOf(ChildOn("Pod", "node-0")), "agent:2");
  for (const Write& write : restart.GatewayWrites()) EXPECT_NE(write.verb, "delete") << write;
}

TEST_F(LostPod, WhileTheSpecIsBrokenOrItsSelectorMistyped) {
  Start(2);
  const std::array<const char*, 3> cases[] = {
      {"valuesFrom: [{name: db, secretRef: {name: absent}}]", "SecretNotFound", "valuesFrom: null"},
      {"overrides: [{nodeNames: [a], containers: [{name: typo}]}]", "InvalidSpec",
       "overrides: null"},
      {"template: {spec: {nodeSelector: {role: typo}}}", "ApprovalRequired",
       "template: {spec: {nodeSelector: {role: compute}}}"}};
  for (const auto& [mistake, reason, correction] : cases) {
    SCOPED_TRACE(mistake);
    Change(mistake);
    AwaitSetReason(reason);
    ExpectItReturnsAsItWas("node-1");
    Change(correction);
  }
}

TEST_F(LostPod, KeepsItsLoginForAsLongAsItCannotReturn) {
  Start(1, "rollout: {paused: true}");
  Lockstep({"rotate", kSet, "--node", "node-0"}).Checked();
  AwaitSetReason("Paused");
  Patch("Node", "node-0", "spec: {taints: [{key: k, effect: NoSchedule}]}");
  Eventually("the node is skipped", [&] { return IntAt(SetStatus(), "skipped") == 1; });
  DeletePodOn("node-0");
  Eventually("the saved pod holds the old user", [&] {
    const Json retiring = At(ChildOn("AMQPUser", "node-0"), "status", "retiring");
    return ::testing::Matches(HasSubstr("Secret/agent-lockstep-pods-0"))(DumpJson(retiring));
  });

  Patch("Node", "node-0", "spec: {taints: null}");
  AwaitConfig({"node-0"}, "rabbit://u-node-0:");
  Change("rollout: {paused: false}");
  Eventually("the old user is retired", [&] { return !broker().Users().contains("u-node-0"); });
  EXPECT_THAT(start().Logins("refused"), IsEmpty());
}

}  // namespace
}  // namespace lockstep::e2e
