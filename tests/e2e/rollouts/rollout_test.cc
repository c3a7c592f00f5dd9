// Replacing running pods.

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "lib/base/time.h"
#include "tests/e2e/daemonset_fixture/fixture.h"

namespace lockstep::e2e {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;
using ::testing::SizeIs;

using Rollout = DaemonSetTest;

TEST_F(Rollout, AConfigChangeRollsThroughUnderMaxUnavailable) {
  Start(6, "rollout: {maxUnavailable: 30%}");
  AvailabilityWatch watch(kubeconfig(), ns());
  Change("values: {workers: 8}");
  EXPECT_EQ(AwaitSet()["status"]["updated"], 6);
  for (const auto& [node, uid] : PodUids()) EXPECT_THAT(ConfigText(node), HasSubstr("workers = 8"));
  EXPECT_LE(watch.MostUnavailable(), 2);
  EXPECT_THAT(start().Logins("refused"), IsEmpty());
  ExpectQuiet();
}

TEST_F(Rollout, ANodeThatWasDownIsSkippedAndCatchesUpWhenItReturns) {
  Start(5);
  SetNodeDown("node-0");
  Eventually("the gateway knows", [&] { return Problems()["node-0"] == "NodeDown"; });
  const StringMap before = PodUids();
  SetImage("agent:2");
  const Json status = AwaitSet()["status"];
  EXPECT_EQ(status["updated"], 4);
  EXPECT_THAT(Problems(), ElementsAre(Pair("node-0", "NodeDown")));
  EXPECT_THAT(Restarted(before), ElementsAre("node-1", "node-2", "node-3", "node-4"));

  SetNodeDown("node-0", false);
  Eventually("it is updated too", [&] { return SetStatus()["updated"] == 5; });
}

TEST_F(Rollout, ANodeThatFailsAfterItsUpdateHaltsTheRollout) {
  Start(3, "rollout: {canary: {nodes: 1, soak: 1h}}");
  const StringMap before = PodUids();
  Change("values: {workers: 8}");
  AwaitConfig({"node-0"}, "workers = 8");
  SetNodeDown("node-0");
  EXPECT_THAT(AwaitSetReason("RolloutHalted"), HasSubstr("node-0"));
  // Neither a wider budget nor a new gateway forgets it.
  Change("rollout: {canary: null, maxUnavailable: 3}");
  RestartGateway();
  AwaitSetReason("RolloutHalted");
  ExpectQuiet();
  EXPECT_THAT(Restarted(before), ElementsAre("node-0"));

  SetNodeDown("node-0", false);
  AwaitConfig({"node-1", "node-2"}, "workers = 8");
}

TEST_F(Rollout, AFailingPodHaltsItAndAFixResumesIt) {
  Start(4);
  const StringMap before = PodUids();
  AvailabilityWatch watch(kubeconfig(), ns());
  for (const char* bad : {"sandbox-crash", "sandbox-crash-again"}) {
    Change(absl::StrCat("values: {workers: ", bad, "}"));
    EXPECT_THAT(AwaitSetReason("RolloutHalted"), HasSubstr("node-0"));
    EXPECT_THAT(Problems(), ElementsAre(Pair("node-0", "PodFailing")));
    EXPECT_THAT(Restarted(before), ElementsAre("node-0"));
  }
  EXPECT_EQ(Get(kSetKind, kSet)["metadata"]["generation"], 3);
  Change("values: {workers: 8}");
  EXPECT_EQ(AwaitSet()["status"]["updated"], 4);
  EXPECT_EQ(watch.MostUnavailable(), 1);
}

TEST_F(Rollout, PausedReplacesNothingUntilItIsLifted) {
  Start(2);
  const StringMap before = PodUids();
  Change(R"({rollout: {paused: true}, amqpUser: {user: "new-{{ node.name }}"}})");
  AwaitSetReason("Paused");
  ExpectQuiet();
  EXPECT_THAT(Restarted(before), IsEmpty());
  EXPECT_THAT(broker().Users(), ElementsAre("u-node-0", "u-node-1"));
  Change("rollout: {paused: null}");
  AwaitConfig({"node-0", "node-1"}, "rabbit://new-node-");
}

TEST_F(Rollout, OnDeleteUpdatesOnlyTheNodeWhosePodIsDeleted) {
  Start(2, "rollout: {strategy: OnDelete}");
  const StringMap before = PodUids();
  Change("values: {workers: 8}");
  AwaitCondition(kSetKind, kSet, "Ready", "True", "AwaitingDeletion");
  Delete("Pod", NameOf(ChildOn("Pod", "node-1")));
  AwaitConfig({"node-1"}, "workers = 8");
  ExpectQuiet();
  EXPECT_THAT(Restarted(before), ElementsAre("node-1"));
}

TEST_F(Rollout, MinReadySecondsHoldsTheNextNode) {
  Start(2);
  const StringMap before = PodUids();
  Change("rollout: {minReadySeconds: 3600}");
  Eventually("Ready is not yet available",
             [&] { return SetStatus()["ready"] == 2 && SetStatus()["available"] == 0; });
  Change("rollout: {minReadySeconds: 2}");
  AwaitSet();
  Change("values: {workers: 8}");
  AwaitSet();
  const auto time = [](const Json& text) { return ParseTimestamp(AsString(text)).value(); };
  const absl::Time first_ready =
      time(ConditionOf(ChildOn("Pod", "node-0"), "Ready")["lastTransitionTime"]);
  EXPECT_GE(time(ChildOn("Pod", "node-1")["metadata"]["creationTimestamp"]),
            first_ready + absl::Seconds(2));
}

TEST_F(Rollout, TheBudgetHoldsAcrossOverlappingChangesAndGatewayKills) {
  Start(8, "rollout: {maxUnavailable: 2}");
  AvailabilityWatch watch(kubeconfig(), ns());
  for (int workers = 5; workers < 9; ++workers) {
    const StringMap before = PodUids();
    Change(absl::StrCat("values: {workers: ", workers, "}"));
    Eventually("the rollout has begun", [&] { return !Restarted(before).empty(); });
    if (workers % 2 == 0) {
      sandbox().Kill("gateway");
      sandbox().Start("gateway");
    }
  }
  EXPECT_EQ(AwaitSet()["status"]["updated"], 8);
  EXPECT_LE(watch.MostUnavailable(), 2);
}

TEST_F(Rollout, ASetRotatesEachNodesCredentialInItsTurn) {
  Start(3, R"(template: {metadata: {annotations: {sandbox.lockstep.dev/reconnect: "true"}}})");
  const StringMap before = PodUids();
  AvailabilityWatch watch(kubeconfig(), ns());
  Annotate(kSetKind, kSet, "lockstep.dev/rotate", "1");
  Eventually("only new users are left", [&] {
    const std::set<std::string> users = broker().Users();
    return users.size() == 3 && std::ranges::none_of(users, [](const std::string& user) {
             return user.size() == std::string("u-node-0").size();
           });
  });
  AwaitSet();
  EXPECT_THAT(Restarted(before), SizeIs(3));
  EXPECT_EQ(watch.MostUnavailable(), 1);
  EXPECT_THAT(start().Logins("refused"), IsEmpty());
  ExpectQuiet();
}

TEST_F(Rollout, AnAgedCredentialWaitsForItsTurnToo) {
  Start(1, "{rollout: {paused: true}, amqpUser: {rotation: {every: 1h}}}");
  const std::string config = ConfigName("node-0");
  Change("amqpUser: {rotation: {every: 2s}}");
  AwaitSetReason("Paused");
  EXPECT_THAT(broker().Users(), ElementsAre("u-node-0"));
  Change("rollout: {paused: false}");
  Eventually("the pod has a new credential", [&] { return ConfigName("node-0") != config; });
}

TEST_F(Rollout, PodsThatEndAreReplacedWithBackoff) {
  Start(1);
  SetImage("sandbox-fail");
  std::set<std::string> uids;
  std::vector<absl::Time> created;
  Eventually("three pods have failed", [&] {
    const Json pod = ChildOn("Pod", "node-0");
    if (StringAt(pod, "status", "phase") == "Failed" && uids.insert(UidOf(pod)).second) {
      created.push_back(ParseTimestamp(StringAt(pod, "metadata", "creationTimestamp")).value());
    }
    return uids.size() == 3;
  });
  EXPECT_GE(created[2] - created[0], absl::Seconds(3));
  AwaitSetReason("PodFailing");
  SetImage("agent:2");
  AwaitSet();
}

}  // namespace
}  // namespace lockstep::e2e
