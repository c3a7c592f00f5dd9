// Creating, shrinking and deleting a set.

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tests/e2e/daemonset_fixture/fixture.h"
#include "tests/e2e/harness/proxy.h"

namespace lockstep::e2e {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;
using ::testing::StartsWith;

class Lifecycle : public DaemonSetTest {
 protected:
  void AwaitChildrenOnlyOn(const NodeNames& nodes) {
    Eventually("only the expected nodes have children", [&] {
      return NodesWith("Pod") == nodes && NodesWith("AMQPUser") == nodes &&
             NodesWith("Secret") == nodes && broker().Users().size() == nodes.size();
    });
  }

  // The kinds that the gateway wrote with `verb`, in order.
  static std::vector<std::string> Order(const Mark& mark, std::string_view verb) {
    std::vector<std::string> resources;
    for (const Write& write : mark.GatewayWrites()) {
      if (write.verb == verb && write.resource != "events") resources.push_back(write.resource);
    }
    return resources;
  }
};

TEST_F(Lifecycle, EveryMatchingNodeGetsItsOwnUserConfigAndPodAndThenNothingIsWritten) {
  AddNode("storage", {{"role", "storage"}});
  Start(3);

  EXPECT_THAT(broker().Users(), ElementsAre("u-node-0", "u-node-1", "u-node-2"));
  EXPECT_THAT(NodesWith("Pod"), ElementsAre("node-0", "node-1", "node-2"));
  for (const auto& [node, pod] : PodsByNode(kChildren)) {
    EXPECT_THAT(ConfigName(node), StartsWith("conf-"));
    EXPECT_EQ(BoolAt(Get("Secret", ConfigName(node)), "immutable"), true);
    EXPECT_THAT(ConfigText(node), HasSubstr(absl::StrCat("rabbit://u-", node, ":")));
    EXPECT_THAT(StringAt(pod, "metadata", "annotations", "lockstep.dev/holds"),
                HasSubstr("u-" + node));
  }
  EXPECT_THAT(start().Logins("login"), SizeIs(3));
  EXPECT_THAT(start().Logins("refused"), IsEmpty());
  EXPECT_EQ(Get(kSetKind, kSet)["metadata"]["generation"], 1);
  ExpectQuiet();

  const Mark restart;
  RestartGateway();
  ExpectQuiet();
  EXPECT_THAT(restart.GatewayWrites(), IsEmpty());
}

TEST_F(Lifecycle, ANodeIsBuiltForwardsAndTornDownBackwards) {
  Start(1);
  const Mark joining;
  AddNode("late", kCompute);
  AwaitConfig({"late"}, "host = late");
  // The child, its credential, the config, the pod.
  EXPECT_THAT(Order(joining, "create"), ElementsAre("amqpusers", "secrets", "secrets", "pods"));

  const Mark leaving;
  Label("Node", "late", "role", nullptr);
  AwaitChildrenOnlyOn({"node-0"});
  Eventually("the last write is logged", [&] { return Order(leaving, "delete").size() == 4; });
  EXPECT_THAT(Order(leaving, "delete"), ElementsAre("pods", "amqpusers", "secrets", "secrets"));
}

TEST_F(Lifecycle, ShrinkingNodeSetRemovesExactlyTheNodesThatLeft) {
  Start(5);
  const StringMap before = PodUids();
  ASSERT_NE(NameOf(ChildOn("Pod", "node-1")), "node-1");

  Label("Node", "node-1", "role", nullptr);
  Label("Node", "node-3", "role", nullptr);
  AwaitChildrenOnlyOn({"node-0", "node-2", "node-4"});

  EXPECT_THAT(Restarted(before), ElementsAre("node-1", "node-3"));
  EXPECT_THAT(broker().Users(), ElementsAre("u-node-0", "u-node-2", "u-node-4"));
  Eventually("status follows", [&] { return IntAt(AwaitSet(), "status", "desired") == 3; });
  ExpectQuiet();
}

TEST_F(Lifecycle, ANodeAndItsPodVanishTogetherAndTheNextNodeIsServed) {
  Start(2);
  const std::string pod = NameOf(ChildOn("Pod", "node-0"));
  sandbox().Freeze("gateway");
  Delete("Node", "node-0");
  Delete("Pod", pod, {{"gracePeriodSeconds", 0}});
  sandbox().Thaw("gateway");
  AddNode("next", kCompute);
  AwaitChildrenOnlyOn({"next", "node-1"});
}

TEST_F(Lifecycle, ANodeRecreatedUnderItsNameGetsANewPodAndCredential) {
  Start(2);
  const StringMap before = PodUids();
  const std::string config = ConfigText("node-0");
  sandbox().Stop("gateway");
  Delete("Node", "node-0");
  AddNode("node-0", kCompute);
  sandbox().Start("gateway");

  Eventually("it runs with another password",
             [&] { return IsReady(ChildOn("Pod", "node-0")) && ConfigText("node-0") != config; });
  EXPECT_THAT(Restarted(before), ElementsAre("node-0"));
  EXPECT_THAT(broker().Users(), ElementsAre("u-node-0", "u-node-1"));
}

TEST_F(Lifecycle, DeletingTheSetRemovesEverything) {
  Start(3);
  Delete(kSetKind, kSet);
  AwaitGone(kSetKind, kSet);
  EXPECT_THAT(List("Pod"), IsEmpty());
  EXPECT_THAT(List("AMQPUser"), IsEmpty());
  EXPECT_THAT(broker().Users(), IsEmpty());
  Eventually("only the admin's Secret is left",
             [&] { return Names("Secret") == std::vector<std::string>{"rabbit-admin"}; });
}

TEST_F(Lifecycle, ADeletionThatHangsSaysWhyAndCanBeAbandoned) {
  Start(2);
  SetNodeDown("node-1");
  Delete(kSetKind, kSet);
  EXPECT_THAT(AwaitSetReason("NodeDown"), HasSubstr("node-1"));
  Eventually("the other node is cleared",
             [&] { return NodesWith("AMQPUser") == NodeNames{"node-1"}; });

  Annotate(kSetKind, kSet, "lockstep.dev/abandon", "true");
  AwaitGone(kSetKind, kSet);
  Eventually("an Event says what remains", [&] {
    return std::ranges::any_of(List("Event"), [](const Json& event) {
      return StringAt(event, "reason") == "Abandoned" &&
             absl::StrContains(StringAt(event, "message"), "1 pod");
    });
  });
}

TEST_F(Lifecycle, ANamespaceIsDeletedWithoutWaitingForADrain) {
  Start(2, Drain("sandbox-hang"));
  Delete("Namespace", ns());
  AwaitGone(kSetKind, kSet);
  Eventually("the users are gone", [&] { return broker().Users().empty(); });
}

TEST_F(Lifecycle, OrphanedChildrenAreReparentedWithoutARestart) {
  Start(2);
  const StringMap before = PodUids();
  const std::string config = ConfigName("node-0");
  Delete(kSetKind, kSet, {{"propagationPolicy", "Orphan"}});
  AwaitGone(kSetKind, kSet);
  // As after a restore, where every UID is new.
  sandbox().Stop("gateway");
  for (const char* kind : {"Pod", "AMQPUser", "Secret"}) {
    for (const Json& child : List(kind, kChildren)) {
      Annotate(kind, NameOf(child), "lockstep.dev/node-uid", "of-the-old-cluster");
    }
  }
  Delete("Secret", "agent-lockstep-state");
  const Json successor = ApplySet();
  sandbox().Start("gateway");

  AwaitSet();
  EXPECT_THAT(Restarted(before), IsEmpty());
  EXPECT_EQ(ConfigName("node-0"), config);
  EXPECT_EQ(ChildOn("Pod", "node-0")["metadata"]["ownerReferences"][0]["uid"], UidOf(successor));
  ExpectQuiet();
}

TEST_F(Lifecycle, RestoredChildrenWaitForANodeThatHasNotJoinedYet) {
  Start(2);
  const std::string config = ConfigText("node-0");
  Delete(kSetKind, kSet, {{"propagationPolicy", "Orphan"}});
  AwaitGone(kSetKind, kSet);
  for (const char* node : {"node-0", "node-1"}) {
    Delete("Node", node);
    Delete("Pod", NameOf(ChildOn("Pod", node)), {{"gracePeriodSeconds", 0}});
  }
  sandbox().Stop("gateway");
  ApplySet();
  RestartGateway();
  Eventually("both nodes are awaited", [&] {
    return Problems() == StringMap{{"node-0", "NodeNotSeen"}, {"node-1", "NodeNotSeen"}};
  });

  AddNode("node-0", kCompute);
  AwaitConfig({"node-0"}, config);
  EXPECT_THAT(broker().Users(), ElementsAre("u-node-0", "u-node-1"));
  Lockstep({"revoke", kSet, "--node", "node-1"}).Checked();
  AwaitChildrenOnlyOn({"node-0"});
}

TEST_F(Lifecycle, ANodeThatIsNotReadyGetsAPodAndItsFixIfTheTemplateToleratesThat) {
  AddServer();
  AddNode("n", kCompute);
  Annotate("Node", "n", "sandbox.lockstep.dev/not-ready", "true");
  Eventually("it is not Ready", [&] { return !IsReady(Get("Node", "n")); });
  ApplySet("template: {spec: {tolerations: [{operator: Exists}]}}");
  AwaitConfig({"n"}, "workers = 4");
  Change("values: {workers: 8}");
  AwaitConfig({"n"}, "workers = 8");
}

TEST_F(Lifecycle, ChildrenThatAreOrphanedBeforeTheDeletionIsSeenAreNotTakenBack) {
  Start(2);
  const StringMap before = PodUids();
  StalledWatch stalled("configureddaemonsets");
  RestartGateway({stalled.flag()});
  ExpectQuiet(absl::ZeroDuration());

  const Mark deleted;
  Delete(kSetKind, kSet, {{"propagationPolicy", "Orphan"}});
  Eventually("the gateway tries to remove its finalizer", [&] {
    return std::ranges::count(deleted.GatewayWrites(), "configureddaemonsets", &Write::resource) >
           0;
  });
  stalled.End();
  AwaitGone(kSetKind, kSet);
  for (const Write& write : deleted.GatewayWrites()) {
    EXPECT_TRUE(write.name == kSet || write.resource == "events" || write.code == 409) << write;
  }
  EXPECT_THAT(Restarted(before), IsEmpty());
  sandbox().Kill("gateway");
}

TEST_F(Lifecycle, AChildUserDeletedByHandReplacesItsNodesInstanceWithinTheBudget) {
  Start(3);
  const StringMap before = PodUids();
  const Json user = ChildOn("AMQPUser", "node-0");
  AvailabilityWatch watch(kubeconfig(), ns());
  Delete("AMQPUser", NameOf(user));
  Delete("AMQPUser", NameOf(ChildOn("AMQPUser", "node-1")));

  Eventually("both are replaced",
             [&] { return Restarted(before).size() == 2 && ReadyPods().size() == 3; });
  EXPECT_NE(UidOf(ChildOn("AMQPUser", "node-0")), UidOf(user));
  EXPECT_THAT(Restarted(before), ElementsAre("node-0", "node-1"));
  EXPECT_EQ(watch.MostUnavailable(), 1);
  EXPECT_THAT(start().Logins("refused"), IsEmpty());
}

TEST_F(Lifecycle, ChildrenCarryOnlyTheTemplatesMetadata) {
  AddServer();
  AddNode("a.very.long." + std::string(50, 'x') + ".example", kCompute);
  Json set = ApplySet("template: {metadata: {labels: {app: agent}}}");
  PatchObject(kSetKind, kSet,
              {{"metadata",
                {{"labels", {{"tracking.example/id", "gitops"}}},
                 {"annotations", {{"tracking.example/id", "gitops"}}}}}});
  Eventually("the pod is Ready", [&] { return ReadyPods("app=agent").size() == 1; });
  for (const char* kind : {"Pod", "AMQPUser", "Secret"}) {
    for (const Json& child : List(kind, kChildren)) {
      EXPECT_THAT(DumpJson(child["metadata"]), Not(HasSubstr("gitops"))) << kind;
    }
  }
  EXPECT_EQ(ReadyPods()[0]["metadata"]["ownerReferences"][0]["uid"], UidOf(set));
}

TEST_F(Lifecycle, OnlyAnUntoleratedNoExecuteTaintRemovesAPod) {
  Start(1);
  const StringMap before = PodUids();
  const auto taint = [&](std::string_view effect) {
    Patch("Node", "node-0", absl::StrCat("spec: {taints: [{key: k, effect: ", effect, "}]}"));
  };
  taint("PreferNoSchedule");
  taint("NoSchedule");
  Eventually("the node is skipped", [&] { return IntAt(SetStatus(), "skipped") == 1; });
  Patch("Node", "node-0", "spec: {taints: null, unschedulable: true}");
  Eventually("a cordon is tolerated", [&] { return IntAt(SetStatus(), "skipped") == 0; });
  EXPECT_THAT(Restarted(before), IsEmpty());

  Delete("Pod", NameOf(ChildOn("Pod", "node-0")));
  Eventually("the cordoned node gets its pod back",
             [&] { return ReadyPods().size() == 1 && !Restarted(before).empty(); });
  taint("NoExecute");
  AwaitChildrenOnlyOn({});
}

}  // namespace
}  // namespace lockstep::e2e
