// Taking a fleet over from Kubernetes' own controllers, and handing it back.

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "tests/e2e/daemonset_fixture/fixture.h"

namespace lockstep::e2e {
namespace {

using ::testing::AllOf;
using ::testing::AnyOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

constexpr const char* kLabelled = "template: {metadata: {labels: {app: nova}}}\n";
constexpr const char* kTakeOver = "takeOver: {selector: {matchLabels: {app: nova}}}\n";

class TakeOver : public DaemonSetTest {
 protected:
  void ApplyDaemonSet(std::string_view name, std::string_view labels = "{app: nova}",
                      std::string_view nodes = "{role: compute}") {
    Apply(absl::StrReplaceAll(R"(
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: $NAME}
spec:
  selector: {matchLabels: $LABELS}
  updateStrategy: {rollingUpdate: {maxUnavailable: 20}}
  template:
    metadata: {labels: $LABELS}
    spec: {nodeSelector: $NODES, containers: [{name: agent, image: "agent:0"}]}
)",
                              {{"$NAME", name}, {"$LABELS", labels}, {"$NODES", nodes}}));
  }

  void AwaitPods(size_t count) {
    Eventually("the old pods are Ready", [&] { return ReadyPods("app=nova").size() == count; });
  }

  std::vector<std::string> OldPods() { return Names("Pod", "app=nova,!lockstep.dev/set"); }
};

TEST_F(TakeOver, AHundredNodesGoFromADaemonSetToASetAndBack) {
  AddServer("rabbit", {{"checkInterval", "30s"}});
  AddNodes(100, kCompute);
  ApplyDaemonSet("nova");
  AwaitPods(100);
  const std::vector<std::string> original = OldPods();
  AvailabilityWatch watch(kubeconfig(), ns());

  const std::string usual = absl::StrCat(
      kLabelled, "rollout: {maxUnavailable: 20, canary: {nodes: 2, soak: 1s}}\n", Drain("drain"));
  ApplySet(usual);
  EXPECT_THAT(AwaitSetReason("TakeOverNeeded"),
              AllOf(HasSubstr("DaemonSet/nova"), HasSubstr("takeOver")));
  ApplySet(usual + kTakeOver + "values: {workers: sandbox-crash}");
  EXPECT_THAT(AwaitSetReason("ControllerInTheWay"),
              HasSubstr("kubectl delete daemonset nova --cascade=orphan"));
  EXPECT_EQ(SetStatus()["available"], 100);
  EXPECT_EQ(OldPods(), original);
  EXPECT_THAT(Lockstep({"status", kSet}).Checked(),
              ContainsRegex("node-7 +nova-.* Ready,TakingOver"));

  Kubectl({"delete", "daemonset", "nova", "--cascade=orphan"}).Checked();
  AwaitSetReason("RolloutHalted");
  ExpectQuiet();
  // The garbage collector frees the pods one by one, so the first canary may crash, and halt the
  // rollout, before there is a second.
  EXPECT_THAT(OldPods(), AllOf(SizeIs(AnyOf(98, 99)), ::testing::IsSubsetOf(original)));

  Change("values: {workers: 4}");
  for (const size_t left : {80, 40}) {
    Eventually("the takeover goes on", [&] { return OldPods().size() <= left; });
    sandbox().Kill("gateway");
    sandbox().Start("gateway");
  }
  Lockstep({"rollout", "status", kSet, "--timeout=2m"}).Checked();
  EXPECT_THAT(OldPods(), IsEmpty());
  EXPECT_EQ(SetStatus()["updated"], 100);
  // From here on, the budget is up to Kubernetes' own controller.
  EXPECT_LE(watch.MostUnavailable(), 20);

  // The way back, as in docs/migration.md.
  Kubectl({"delete", "cds", kSet, "--cascade=orphan"}).Checked();
  ApplyDaemonSet("nova");
  Kubectl({"rollout", "status", "daemonset/nova", "--timeout=2m"}).Checked();
  EXPECT_THAT(OldPods(), SizeIs(100));
  Kubectl({"delete", "amqpusers,manifestsets,secrets,configmaps,controllerrevisions", "-l",
           kChildren, "--wait=false"})
      .Checked();
  Eventually("the broker users have gone", [&] { return broker().Users().empty(); });

  EXPECT_THAT(watch.Doubled(), IsEmpty());
  EXPECT_THAT(start().Logins("refused"), IsEmpty());
  for (const Write& write : start().GatewayWrites()) {
    EXPECT_THAT(write.resource, ::testing::Not(AnyOf("jobs", "daemonsets")));
  }
}

TEST_F(TakeOver, EachDaemonSetOrStatefulSetHoldsUpOnlyItsOwnNodes) {
  AddServer();
  for (const std::string node : {"a", "b", "c"}) AddNode(node, {{"role", "compute"}, {"at", node}});
  ApplyDaemonSet("nova-a", "{app: nova, at: a}", "{at: a}");
  ApplyDaemonSet("nova-b", "{app: nova, at: b}", "{at: b}");
  Apply(R"(
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: nova-c}
spec:
  selector: {matchLabels: {app: nova, at: c}}
  template:
    metadata: {labels: {app: nova, at: c}}
    spec: {nodeSelector: {at: c}, containers: [{name: agent, image: "agent:0"}]}
)");
  AwaitPods(3);
  AvailabilityWatch watch(kubeconfig(), ns());
  ApplySet(kTakeOver);
  NodeNames taken;
  for (const auto& [kind, node] :
       {std::pair{"daemonset", "a"}, {"daemonset", "b"}, {"statefulset", "c"}}) {
    const std::string command = absl::StrCat("kubectl delete ", kind, " nova-", node);
    Eventually("status says " + command,
               [&] { return absl::StrContains(DumpJson(SetStatus()), command); });
    EXPECT_EQ(NodesWith("Pod"), taken);
    Kubectl({"delete", kind, absl::StrCat("nova-", node), "--cascade=orphan"}).Checked();
    AwaitConfig({node}, "workers");
    taken.insert(node);
  }
  AwaitSet();
  EXPECT_THAT(OldPods(), IsEmpty());
  EXPECT_THAT(watch.Doubled(), IsEmpty());
  EXPECT_EQ(watch.MostUnavailable(), 1);
}

TEST_F(TakeOver, AnOldPodStaysWhileItsSuccessorWouldBeRefusedOrItIsNotSelected) {
  AddServer();
  AddNodes(2, kCompute);
  AddNode("storage");
  ApplyDaemonSet("nova", "{app: nova}", "{}");
  AwaitPods(3);
  Kubectl({"delete", "daemonset", "nova", "--cascade=orphan"}).Checked();
  const std::vector<std::string> original = OldPods();
  ApplySet(absl::StrCat(kTakeOver, "template: {spec: {priorityClassName: absent}}"));
  Eventually("both nodes have a problem", [&] { return Problems().size() == 2; });
  EXPECT_EQ(OldPods(), original);

  ApplySet(kTakeOver);
  AwaitConfig({"node-0", "node-1"}, "workers");
  EXPECT_THAT(PodsByNode("app=nova"), ElementsAre(::testing::Key("storage")));
}

}  // namespace
}  // namespace lockstep::e2e
