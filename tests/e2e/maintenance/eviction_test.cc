// Cordons, `kubectl drain`, and deletions that would skip the drain Job.

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tests/e2e/daemonset_fixture/fixture.h"

namespace lockstep::e2e {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class Eviction : public DaemonSetTest {
 protected:
  // kubectl asks again only every five seconds, so most tests call the API themselves.
  int Evict(const std::string& node) {
    const std::string name = NameOf(ChildOn("Pod", node));
    const Json eviction = {
        {"apiVersion", "policy/v1"}, {"kind", "Eviction"}, {"metadata", {{"name", name}}}};
    return Request("POST", Path("Pod", name) + "/eviction", DumpJson(eviction)).status;
  }

  Child StartKubectlDrain(const std::string& node) {
    return Child({"kubectl", "drain", node, "--ignore-daemonsets"},
                 {.env = {{"KUBECONFIG", kubeconfig()}}});
  }

  static void AwaitRefusal(const Child& drain) {
    Eventually("kubectl is refused",
               [&] { return absl::StrContains(drain.Peek().err, "will retry"); });
  }
};

TEST_F(Eviction, KubectlDrainWaitsForTheJobAndNoPodStartsUntilTheUncordon) {
  Start(2, Drain("sandbox-hang"));
  const StringMap before = PodUids();
  Child drain = StartKubectlDrain("node-0");
  AwaitRefusal(drain);
  AwaitSetReason("Draining");
  sandbox().Kill("gateway");
  EXPECT_EQ(Evict("node-0"), 429);
  sandbox().Start("gateway");
  EXPECT_THAT(Restarted(before), IsEmpty());

  FinishDrain("node-0");
  drain.Wait().Checked();
  AwaitSet();
  ExpectQuiet();
  EXPECT_THAT(NodesWith("Pod"), ElementsAre("node-1"));

  Kubectl({"uncordon", "node-0"}).Checked();
  AwaitConfig({"node-0"}, "workers");
  Eventually("the Job is gone", [&] { return NodesWith("Job").empty(); });
  EXPECT_EQ(Evict("node-0"), 429);
  EXPECT_THAT(Restarted(before), ElementsAre("node-0"));
}

TEST_F(Eviction, KubectlDrainStaysBlockedByAFailedJobUntilItIsApproved) {
  AddNode("for-the-job");
  Start(1, Drain("sandbox-fail"));
  const StringMap before = PodUids();
  Child drain = StartKubectlDrain("node-0");
  AwaitRefusal(drain);
  AwaitSetReason("ApprovalRequired");
  EXPECT_EQ(Evict("node-0"), 429);
  EXPECT_TRUE(drain.Running());
  EXPECT_THAT(Restarted(before), IsEmpty());
  Lockstep({"approve", kSet, StringAt(SetStatus(), "approval", "token")}).Checked();
  drain.Wait().Checked();
  EXPECT_THAT(PodUids(), IsEmpty());
}

TEST_F(Eviction, DrainsShareTheBudgetWithEachOtherAndWithARollout) {
  Start(3, Drain("drain"));
  const StringMap before = PodUids();
  Kubectl({"cordon", "node-0"}).Checked();
  Eventually("it may be evicted", [&] { return Evict("node-0") == 201; });
  Kubectl({"cordon", "node-1"}).Checked();
  Change("values: {workers: 8}");
  EXPECT_THAT(AwaitSetReason("Draining"), HasSubstr("no room yet to drain node-1"));
  ExpectQuiet();
  EXPECT_EQ(Evict("node-1"), 429);
  EXPECT_THAT(Restarted(before), ElementsAre("node-0"));

  Kubectl({"uncordon", "node-0"}).Checked();
  Eventually("the next may be evicted", [&] { return Evict("node-1") == 201; });
  Kubectl({"uncordon", "node-1"}).Checked();
  AwaitConfig({"node-0", "node-1", "node-2"}, "workers = 8");
}

TEST_F(Eviction, APodThatIsNotReadyIsRefusedTooAndAnUncordonEndsTheDrain) {
  Start(1, Drain("sandbox-hang"));
  const StringMap before = PodUids();
  Annotate("Pod", NameOf(ChildOn("Pod", "node-0")), kPodUnready, "true");
  Eventually("it is not Ready", [&] { return ReadyPods().empty(); });
  Kubectl({"cordon", "node-0"}).Checked();
  Eventually("the Job exists", [&] { return !NodesWith("Job").empty(); });
  EXPECT_EQ(Evict("node-0"), 429);
  Kubectl({"uncordon", "node-0"}).Checked();
  Eventually("the Job is gone", [&] { return NodesWith("Job").empty(); });
  EXPECT_THAT(Restarted(before), IsEmpty());
}

TEST_F(Eviction, WithoutItACordonChangesNothingAndTheAutoscalerSeesADaemonSetsPod) {
  Start(1, Drain("drain", "before: [Removal]"));
  Kubectl({"cordon", "node-0"}).Checked();
  ExpectQuiet();
  EXPECT_THAT(List("Job"), IsEmpty());
  EXPECT_THAT(List("PodDisruptionBudget"), IsEmpty());
  EXPECT_EQ(StringAt(ChildOn("Pod", "node-0"), "metadata", "annotations", view::kDaemonSetPod),
            "true");
}

TEST_F(Eviction, AForegroundDeletionOfTheSetWaitsForTheDrain) {
  Start(1, Drain("sandbox-hang"));
  const StringMap before = PodUids();
  Delete(kSetKind, kSet, {{"propagationPolicy", "Foreground"}});
  Eventually("the garbage collector is done",
             [&] { return Get(kSetKind, kSet)["metadata"]["finalizers"].size() == 1; });
  Eventually("the Job exists", [&] { return !NodesWith("Job").empty(); });
  ExpectQuiet();
  EXPECT_THAT(Restarted(before), IsEmpty());
  EXPECT_THAT(broker().Users(), ElementsAre("u-node-0"));

  FinishDrain("node-0");
  AwaitGone(kSetKind, kSet);
  AwaitNothingOn("node-0");
  EXPECT_THAT(broker().Users(), IsEmpty());
}

TEST_F(Eviction, ASetThatWasForcedAwayWhileNoGatewayRanLeavesNothingBehind) {
  AddNode("node-0", kCompute);
  ApplySet("{amqpUser: null, configs: [{name: conf, files: {a: b}}]}");
  Change(Drain("drain"));
  AwaitSet();
  Eventually("its Node owns the pod too",
             [&] { return ChildOn("Pod", "node-0")["metadata"]["ownerReferences"].size() == 2; });
  sandbox().Kill("gateway");
  Patch(kSetKind, kSet, "metadata: {finalizers: null}");
  Delete(kSetKind, kSet);
  AwaitGone(kSetKind, kSet);
  sandbox().Start("gateway");
  Eventually("nothing is left", [&] { return List("Pod").empty() && List("Secret").empty(); });
}

}  // namespace
}  // namespace lockstep::e2e
