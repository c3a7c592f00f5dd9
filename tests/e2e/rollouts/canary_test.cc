// Every change takes its turn, whatever its source, and no node has to wait for its cure.

#include "absl/strings/str_cat.h"
#include "tests/e2e/daemonset_fixture/fixture.h"

namespace lockstep::e2e {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;
using ::testing::SizeIs;

class Canary : public DaemonSetTest {
 protected:
  // Starts a fleet whose pods have all been Ready for longer than its soak, as in production.
  void StartAged(int nodes, std::string_view changes) {
    Start(nodes,
          absl::StrCat("rollout: {maxUnavailable: 3, canary: {nodes: 1, soak: 1h}}\n", changes));
    const Json long_ago = {
        {"type", "Ready"}, {"status", "True"}, {"lastTransitionTime", "2020-01-01T00:00:00Z"}};
    for (const Json& pod : ReadyPods()) {
      PatchObject("Pod", NameOf(pod), {{"status", {{"conditions", Json::array({long_ago})}}}},
                  "status");
    }
  }
  void EndSoak() { Change("rollout: {canary: {soak: 1s}}"); }
};

TEST_F(Canary, AChangeOfRightsSoaksAlthoughNoPodRestarts) {
  StartAged(3, "");
  const auto changed = [&] {
    return std::ranges::count(broker().Get("permissions"), "^none$",
                              [](const Json& rights) { return StringAt(rights, "read"); });
  };
  Change("amqpUser: {vhosts: [{name: /, permissions: {read: ^none$}}]}");
  EXPECT_THAT(AwaitSetReason("CanarySoaking"), HasSubstr("(node-0)"));
  RestartGateway();
  ExpectQuiet(absl::ZeroDuration());
  EXPECT_EQ(changed(), 1);
  EXPECT_EQ(Lockstep({"explain", kSet, "--node", "node-2", "-o", "json"}).AsJson()["waitingFor"],
            "the canaries' soak");
  EndSoak();
  Eventually("every user has them", [&] { return changed() == 3; });
}

TEST_F(Canary, NodesThatAreLabelledIntoAnOverrideSoakToo) {
  StartAged(4, "overrides: [{selector: {matchLabels: {gpu: a}}, values: {workers: 8}}]");
  const StringMap before = PodUids();
  for (const char* node : {"node-1", "node-2", "node-3"}) Label("Node", node, "gpu", "a");
  AwaitSetReason("CanarySoaking");
  ExpectQuiet(absl::ZeroDuration());
  EXPECT_THAT(Restarted(before), SizeIs(1));
  EndSoak();
  AwaitConfig({"node-1", "node-2", "node-3"}, "workers = 8");
}

TEST_F(Canary, ARevertMendsCrashingPodsDuringTheSoak) {
  Start(4, "rollout: {maxUnavailable: 2, canary: {nodes: 2, soak: 1h}}");
  SetImage("sandbox-crash");
  Eventually("both canaries crash", [&] { return Problems().size() == 2; });
  SetImage("agent:1");
  EXPECT_EQ(AwaitSet()["status"]["available"], 4);
}

TEST_F(Canary, ANodeThatWasSickBeforeHaltsNeitherARolloutNorARotation) {
  Start(3, "rollout: {canary: {nodes: 1, soak: 1s}}");
  Change("overrides: [{nodeNames: [node-0], containers: [{name: agent, image: sandbox-crash}]}]");
  AwaitSetReason("PodFailing");
  Change("values: {workers: 8}");
  AwaitConfig({"node-1", "node-2"}, "workers = 8");
  Annotate(kSetKind, kSet, "lockstep.dev/rotate", "1");
  AwaitConfig({"node-1"}, "rabbit://u-node-1-");
  AwaitConfig({"node-2"}, "rabbit://u-node-2-");
  Eventually("only the sick node has a problem", [&] {
    return ::testing::Matches(ElementsAre(Pair("node-0", "PodFailing")))(Problems());
  });
}

}  // namespace
}  // namespace lockstep::e2e
