// Drains, the removal limit, and revocation.

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tests/e2e/daemonset_fixture/fixture.h"
#include "tests/e2e/harness/proxy.h"

namespace lockstep::e2e {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;

class Removal : public DaemonSetTest {
 protected:
  std::string AwaitToken(int nodes) {
    Eventually("approval is asked for",
               [&] { return IntAt(SetStatus(), "approval", "count") == nodes; });
    return StringAt(SetStatus(), "approval", "token");
  }
  void Approve(const std::string& token) {
    Annotate(kSetKind, kSet, "lockstep.dev/approve", token);
  }
};

TEST_F(Removal, TheDrainJobRunsWithTheNodesNameBeforeThePodGoes) {
  Start(2, Drain("sandbox-hang"));
  const StringMap before = PodUids();
  Label("Node", "node-1", "role", nullptr);
  Eventually("the Job exists", [&] { return NodesWith("Job").contains("node-1"); });
  EXPECT_EQ(ChildOn("Job", "node-1")["spec"]["template"]["spec"]["containers"][0]["env"][0],
            Json({{"name", "NODE_NAME"}, {"value", "node-1"}}));
  RestartGateway();
  ExpectQuiet();
  EXPECT_THAT(Restarted(before), IsEmpty());

  FinishDrain("node-1");
  AwaitNothingOn("node-1");
  EXPECT_THAT(Restarted(before), ElementsAre("node-1"));
}

TEST_F(Removal, ANodeThatComesBackDuringItsDrainKeepsItsPod) {
  Start(1, Drain("sandbox-hang"));
  const StringMap before = PodUids();
  Label("Node", "node-0", "role", nullptr);
  Eventually("the Job exists", [&] { return !NodesWith("Job").empty(); });
  Label("Node", "node-0", "role", "compute");
  Eventually("the Job is gone", [&] { return NodesWith("Job").empty(); });
  EXPECT_THAT(Restarted(before), IsEmpty());
}

TEST_F(Removal, ANodeThatMatchesByALabelNotYetSeenIsNotDrained) {
  Start(1, Drain("drain"));
  const StalledWatch stalled("nodes");
  RestartGateway({stalled.flag()});
  Label("Node", "node-0", "role", "renamed");
  Change("template: {spec: {nodeSelector: {role: renamed}}}");
  EXPECT_EQ(AwaitSet()["status"]["available"], 1);
  EXPECT_EQ(std::ranges::count(start().GatewayWrites(), "jobs", &Write::resource), 0);
  sandbox().Kill("gateway");
}

TEST_F(Removal, AnOrphanedPodIsNotDrainedWhileTheCacheStillShowsItsOwner) {
  Start(1, Drain("drain"));
  const StringMap before = PodUids();
  const StalledWatch stalled("pods");
  RestartGateway({stalled.flag()});
  sandbox().Freeze("gateway");
  Delete(kSetKind, kSet, {{"propagationPolicy", "Orphan"}});
  Eventually("the garbage collector is done",
             [&] { return Get(kSetKind, kSet)["metadata"]["finalizers"].size() == 1; });
  sandbox().Thaw("gateway");
  AwaitGone(kSetKind, kSet);
  EXPECT_EQ(std::ranges::count(start().GatewayWrites(), "jobs", &Write::resource), 0);
  EXPECT_THAT(Restarted(before), IsEmpty());
  sandbox().Kill("gateway");
}

TEST_F(Removal, ADrainThatFailsOrTimesOutWaitsForApproval) {
  Start(3, Drain("sandbox-fail") + "removalLimit: 2");
  const StringMap before = PodUids();
  Label("Node", "node-1", "role", nullptr);
  AwaitToken(1);
  Change(Drain("sandbox-hang", "timeout: 1s"));
  Label("Node", "node-2", "role", nullptr);
  const std::string token = AwaitToken(2);
  EXPECT_THAT(Problems(),
              ElementsAre(Pair("node-1", "DrainFailed"), Pair("node-2", "DrainFailed")));
  EXPECT_THAT(Restarted(before), IsEmpty());

  Approve(token);
  AwaitNothingOn("node-1");
  AwaitNothingOn("node-2");
}

TEST_F(Removal, ANodeThatIsGoneIsNeitherDrainedNorLimited) {
  Start(2, Drain("sandbox-hang") + "removalLimit: 0");
  Delete("Node", "node-1");
  AwaitNothingOn("node-1");
  for (const Write& write : start().GatewayWrites()) EXPECT_NE(write.resource, "jobs");
}

TEST_F(Removal, ADrainBeforeAnUpdateUsesUpTheBudget) {
  Start(2, Drain("sandbox-hang", "before: [Update]"));
  const StringMap before = PodUids();
  Change("values: {workers: 8}");
  Eventually("the first drain runs", [&] { return !NodesWith("Job").empty(); });
  RestartGateway();
  ExpectQuiet();
  EXPECT_THAT(NodesWith("Job"), ElementsAre("node-0"));
  EXPECT_THAT(Restarted(before), IsEmpty());

  FinishDrain("node-0");
  AwaitConfig({"node-0"}, "workers = 8");
  Eventually("the next drain runs", [&] { return NodesWith("Job") == NodeNames{"node-1"}; });
}

TEST_F(Removal, TheLimitCountsTheLastHourAcrossRestartsAndATokenWorksOnce) {
  Start(4, "removalLimit: 1");
  Label("Node", "node-0", "role", nullptr);
  AwaitNothingOn("node-0");
  RestartGateway();

  Label("Node", "node-1", "role", nullptr);
  const std::string for_one = AwaitToken(1);
  EXPECT_THAT(AwaitSetReason("ApprovalRequired"), AllOf(HasSubstr("node-1"), HasSubstr(for_one)));
  Label("Node", "node-2", "role", nullptr);
  const std::string for_two = AwaitToken(2);
  Approve(for_one);
  ExpectQuiet();
  EXPECT_THAT(NodesWith("Pod"), ElementsAre("node-1", "node-2", "node-3"));

  Approve(for_two);
  AwaitNothingOn("node-1");
  AwaitNothingOn("node-2");
  // The same two leave again, with the annotation still in place.
  for (const char* node : {"node-1", "node-2"}) Label("Node", node, "role", "compute");
  AwaitConfig({"node-1", "node-2"}, "workers");
  for (const char* node : {"node-1", "node-2"}) Label("Node", node, "role", nullptr);
  EXPECT_NE(AwaitToken(2), for_two);
  EXPECT_THAT(NodesWith("Pod"), ElementsAre("node-1", "node-2", "node-3"));
}

TEST_F(Removal, TheDefaultLimitStopsASelectorTypoEvenInAFleetOfOne) {
  Start(1);
  const StringMap before = PodUids();
  Change("template: {spec: {nodeSelector: {role: comptue}}}");
  AwaitToken(1);
  Change("template: {spec: {nodeSelector: {role: compute}}}");
  AwaitSet();
  EXPECT_THAT(Restarted(before), IsEmpty());
  Label("Node", "node-0", "role", nullptr);
  AwaitNothingOn("node-0");
}

TEST_F(Removal, PodsThatATaintEvictsAreReportedAsEvictedAndReturnWithoutIt) {
  Start(1, "removalLimit: 0");
  const std::string config = ConfigName("node-0");
  Patch("Node", "node-0", "spec: {taints: [{key: oops, effect: NoExecute}]}");
  Eventually("status says so", [&] { return Problems()["node-0"] == "Evicted"; });
  EXPECT_THAT(AwaitSetReason("ApprovalRequired"), HasSubstr("already evicted the pod on node-0"));
  Patch("Node", "node-0", "spec: {taints: null}");
  AwaitSet();
  EXPECT_EQ(ConfigName("node-0"), config);
}

TEST_F(Removal, ARevokedNodeLosesItsUserAtOnceEvenIfItsPodIsStuck) {
  Start(2, Drain("sandbox-hang") + "removalLimit: 0\nrollout: {paused: true}");
  const std::string pod = NameOf(ChildOn("Pod", "node-1"));
  Annotate("Pod", pod, kPodStuck, "true");
  Change("revokedNodes: [node-1]");
  Eventually("its user and connection are gone", [&] {
    return !broker().Users().contains("u-node-1") &&
           !broker().ConnectedUsers().contains("u-node-1");
  });
  EXPECT_TRUE(Exists("Pod", pod));

  Annotate("Pod", pod, kPodStuck, nullptr);
  AwaitNothingOn("node-1");
  Change("revokedNodes: []");
  AwaitConfig({"node-1"}, "rabbit://u-node-1:");
}

}  // namespace
}  // namespace lockstep::e2e
