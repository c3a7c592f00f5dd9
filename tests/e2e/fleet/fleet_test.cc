// Sets on many nodes, and with their services or the API server in trouble.

#include <atomic>
#include <random>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "lib/kube/namespace_watcher.h"
#include "tests/e2e/daemonset_fixture/fixture.h"
#include "tests/e2e/harness/proxy.h"
#include "tests/support/yaml.h"

namespace lockstep::e2e {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

class Fleet : public DaemonSetTest {
 protected:
  static std::vector<Write> Deletions(const Mark& mark) {
    std::vector<Write> writes = mark.GatewayWrites();
    std::erase_if(writes, [](const Write& write) { return write.verb != "delete"; });
    return writes;
  }
};

TEST_F(Fleet, TwoHundredNodesInTenRacksSurviveABadValueAndASelectorTypo) {
  AddServer("rabbit", {{"checkInterval", "30s"}});
  StringMap racks;
  for (int rack = 0; rack < 10; ++rack) {
    const std::string name = absl::StrCat("rack", rack);
    for (const std::string& node : AddNodes(20, {{"role", "compute"}, {"rack", name}}, name)) {
      racks[node] = name;
    }
  }
  ApplySet(R"(
rollout:
  maxUnavailable: 8
  perDomain: {topologyKey: rack, maxUnavailable: 2}
  canary: {nodes: 5, soak: 3s}
)");
  Eventually(
      "all are available", [&] { return IntAt(SetStatus(), "available") == 200; }, 3 * Patience());
  const NodeNames down = {"rack0-0", "rack0-1", "rack3-7", "rack5-19", "rack9-2"};
  for (const std::string& node : down) SetNodeDown(node);
  Eventually("they are skipped, and their pods are not Ready",
             [&] { return IntAt(SetStatus(), "skipped") == 5 && ReadyPods().size() == 195; });
  AvailabilityWatch watch(kubeconfig(), ns(), racks);

  const StringMap original = PodUids();
  Change("values: {workers: sandbox-crash}");
  AwaitSetReason("RolloutHalted");
  // The first to fail halts it, while the others may still be on their way.
  Eventually("every canary fails", [&] {
    return std::ranges::count(Problems(), "PodFailing", &StringMap::value_type::second) >= 5;
  });
  ExpectQuiet();
  const NodeNames canaries = Restarted(original);
  EXPECT_THAT(canaries, SizeIs(5));

  Change("values: {workers: 4}");
  AwaitSet();
  EXPECT_EQ(Restarted(original), canaries);

  const StringMap reverted = PodUids();
  Change("values: {workers: 8}");
  Eventually("the rollout ends", [&] { return Restarted(reverted).size() == 195; }, 3 * Patience());
  EXPECT_EQ(AwaitSet()["status"]["updated"], 195);
  EXPECT_THAT(Problems(),
              AllOf(SizeIs(5), Each(::testing::Pair(::testing::AnyOfArray(down), "NodeDown"))));
  EXPECT_LE(watch.MostUnavailable(), 8);
  EXPECT_LE(watch.MostUnavailableInADomain(), 2);
  EXPECT_THAT(start().Logins("refused"), IsEmpty());
  ExpectQuiet();

  const Mark typo;
  Change("template: {spec: {nodeSelector: {role: comptue}}}");
  EXPECT_THAT(AwaitSetReason("ApprovalRequired"),
              AllOf(HasSubstr("200 nodes"), HasSubstr("lockstep approve agent")));
  Change("template: {spec: {nodeSelector: {role: compute}}}");
  AwaitSet();
  EXPECT_THAT(Deletions(typo), IsEmpty());
}

TEST_F(Fleet, LockstepAndTheDaemonSetControllerChooseTheSameNodes) {
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed): it must repeat.
  const auto pick = [&](std::vector<std::string> choices) {
    return choices[random() % choices.size()];
  };
  for (int i = 0; i < 14; ++i) {
    StringMap labels = {{"zone", pick({"a", "b", "c"})},
                        {"cores", pick({"4", "16", "64", "many"})}};
    if (i % 3 == 0) labels["gpu"] = "true";
    const std::string node = absl::StrCat("n", i);
    AddNode(node, labels);
    Patch("Node", node,
          absl::StrCat(
              "spec: {taints: ",
              std::array{
                  "[]", "[{key: t, value: x, effect: NoSchedule}]", "[]",
                  "[{key: t, value: z, effect: NoExecute}]", "[{key: u, effect: PreferNoSchedule}]",
                  "[{key: node.kubernetes.io/disk-pressure, effect: NoSchedule}]",
                  "[{key: node.kubernetes.io/network-unavailable, effect: NoSchedule}]"}[i % 7],
              "}"));
  }
  // A pod that is made before a NoSchedule taint is seen stays.
  sandbox().Restart("gateway");
  const auto requires_terms = [](std::string_view terms) {
    return absl::StrCat(
        "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: ",
        "{nodeSelectorTerms: [", terms, "]}}}");
  };
  const std::vector<std::string> specs = {
      "{}",
      "hostNetwork: true",
      "nodeName: n2",
      "nodeSelector: {zone: a, gpu: 'true'}",
      "tolerations: [{operator: Exists}]",
      "tolerations: [{key: t, value: x}]",
      "tolerations: [{key: t, operator: Exists, effect: NoExecute}]",
      "tolerations: [{key: t, operator: Equal, value: z, effect: NoSchedule}]",
      requires_terms("{matchExpressions: [{key: zone, operator: In, values: [a, b]}, "
                     "{key: gpu, operator: DoesNotExist}]}"),
      requires_terms("{matchExpressions: [{key: gpu, operator: NotIn, values: ['true']}]}"),
      requires_terms("{matchExpressions: [{key: cores, operator: Gt, values: ['4']}]}"),
      requires_terms("{matchExpressions: [{key: cores, operator: Lt, values: ['64']}]}, "
                     "{matchExpressions: [{key: gpu, operator: Exists}]}"),
      requires_terms("{matchFields: [{key: metadata.name, operator: NotIn, values: [n0]}]}") +
          "\nnodeSelector: {zone: b}",
      requires_terms("{}, {matchFields: [{key: metadata.name, operator: In, values: [n4]}]}"),
      requires_terms("{}"),
  };
  const auto nodes_of = [&](const std::string& app) {
    NodeNames nodes;
    for (const auto& [node, pod] : PodsByNode("app=" + app)) nodes.insert(node);
    return nodes;
  };
  std::set<NodeNames> outcomes;
  for (size_t i = 0; i < specs.size(); ++i) {
    SCOPED_TRACE(specs[i]);
    for (const std::string kind : {"DaemonSet", "ConfiguredDaemonSet"}) {
      const std::string name = absl::StrCat(kind == "DaemonSet" ? "theirs" : "ours", i);
      Json object = {{"apiVersion", kind == "DaemonSet" ? "apps/v1" : "lockstep.dev/v1"},
                     {"kind", kind},
                     {"metadata", {{"name", name}, {"namespace", ns()}}}};
      Json& pod = object["spec"]["template"];
      pod["metadata"]["labels"]["app"] = name;
      pod["spec"] = Yaml(specs[i]);
      pod["spec"]["containers"] = Yaml("[{name: c, image: i}]");
      if (kind == "DaemonSet") object["spec"]["selector"]["matchLabels"]["app"] = name;
      ApplyObject(object);
    }
    const std::string theirs = absl::StrCat("theirs", i);
    Eventually("the DaemonSet has all its pods", [&] {
      const Json status = Get("DaemonSet", theirs)["status"];
      return IntAt(status, "observedGeneration") == 1 &&
             IntAt(status, "desiredNumberScheduled") == std::ssize(nodes_of(theirs));
    });
    AwaitReady(kSetKind, absl::StrCat("ours", i));
    EXPECT_EQ(nodes_of(absl::StrCat("ours", i)), nodes_of(theirs));
    outcomes.insert(nodes_of(theirs));
  }
  EXPECT_GE(outcomes.size(), 12) << "the cases must tell rules apart";
}

TEST_F(Fleet, NotKnowingTheNodesDeletesNothing) {
  Start(50, "removalLimit: 100%");
  const StringMap before = PodUids();
  const Mark mark;
  const auto list_nodes = [] {
    return Grpcurl("nodes", "lockstep.nodes.v1.Inventory/ListNodes", Json::object());
  };

  // The first page of the node list holds one node, and the second fails.
  HttpProxy proxy = HttpProxy::ForGateway();
  const std::string first_page = Request("GET", "/api/v1/nodes?limit=1").body;
  std::atomic<int> failed_pages = 0;
  proxy.Intercept([&](const ProxiedRequest& request) {
    if (!request.path.starts_with("/api/v1/nodes?")) return Fault{};
    if (!absl::StrContains(request.path, "continue=")) {
      return Fault{.status = 200, .body = first_page};
    }
    ++failed_pages;
    return Fault{.status = 500};
  });
  sandbox().Stop("gateway");
  sandbox().Restart("nodes");
  sandbox().Start("gateway", {"--kubeconfig=" + proxy.WriteKubeconfig()});
  Eventually("the list has failed twice", [&] { return failed_pages >= 2; });
  EXPECT_THAT(list_nodes().err, AllOf(HasSubstr("Unavailable"), HasSubstr("not synced")));
  proxy.Intercept(nullptr);
  Eventually("the inventory has synced", [&] { return list_nodes().exit_code == 0; });
  EXPECT_THAT(list_nodes().AsJson()["nodes"], SizeIs(50));

  sandbox().Kill("nodes");
  Label("Node", "node-7", "touched", "true");
  EXPECT_THAT(AwaitSetReason("ServiceUnavailable"), HasSubstr("nodes service"));
  sandbox().Start("nodes");
  AwaitSet();

  sandbox().Kill("naming");
  Label("Node", "node-7", "touched", "again");
  EXPECT_THAT(AwaitSetReason("ServiceUnavailable"), HasSubstr("naming service"));
  sandbox().Start("naming");
  AwaitSet();

  EXPECT_THAT(Deletions(mark), IsEmpty());
  EXPECT_THAT(Restarted(before), IsEmpty());
}

TEST_F(Fleet, ACreateWhoseReplyIsLostMakesOnePodEvenWithAStalePodList) {
  AddServer();
  AddNode("n", kCompute);
  const std::string stale_list = Request("GET", "/api/v1/pods").body;
  HttpProxy proxy = HttpProxy::ForGateway();
  std::atomic<int> creates = 0;
  proxy.Intercept([&](const ProxiedRequest& request) {
    if (request.method == "GET" && absl::StrContains(request.path, "/pods?")) {
      return absl::StrContains(request.path, "watch=") ? Fault{.delay = absl::InfiniteDuration()}
                                                       : Fault{.status = 200, .body = stale_list};
    }
    const bool creates_pod = request.method == "POST" && absl::StrContains(request.path, "/pods?");
    return Fault{.drop_reply = creates_pod && ++creates == 1};
  });
  const Args through_proxy = {"--kubeconfig=" + proxy.WriteKubeconfig()};
  sandbox().Restart("gateway", through_proxy);
  ApplySet();
  Eventually("the pod is Ready", [&] { return ReadyPods().size() == 1; });
  const StringMap before = PodUids();

  sandbox().Kill("gateway");
  const int earlier = creates;
  sandbox().Start("gateway", through_proxy);
  Eventually("the new gateway tries to create it", [&] { return creates > earlier; });
  AwaitSet();
  EXPECT_THAT(List("Pod"), SizeIs(1));
  EXPECT_THAT(Restarted(before), IsEmpty());
}

TEST_F(Fleet, ANamespaceThatCannotBeListedWaitsAlone) {
  const Cluster broken = AddNamespace("broken");
  HttpProxy proxy = HttpProxy::ForGateway();
  std::atomic<int> refusals = 0;
  proxy.Intercept([&](const ProxiedRequest& request) {
    if (!absl::StrContains(request.path, broken.ns() + "/pods?")) return Fault{};
    ++refusals;
    return Fault{.status = 500};
  });
  sandbox().Restart("gateway", {"--kubeconfig=" + proxy.WriteKubeconfig()});
  AddServer("shared", {{"allow", {{"namespaces", {broken.ns()}}, {"vhosts", {"/"}}}}});
  AwaitReady("AMQPServer", "shared");
  broken.Apply(absl::StrCat("{apiVersion: lockstep.dev/v1, kind: AMQPUser, metadata: {name: app}, ",
                            "spec: {user: app, serverRef: {name: shared, namespace: ", ns(),
                            "}}}"));
  Eventually("its list has failed", [&] { return refusals > 0; });
  Start(1);
  EXPECT_FALSE(broker().Users().contains("app"));

  proxy.Intercept(nullptr);
  Eventually("its user is issued", [&] { return IsReady(broken.Get("AMQPUser", "app")); });
}

TEST_F(Fleet, PodsAndSecretsAreWatchedOnlyWhereNeededUntilThatIsInManyNamespaces) {
  const Cluster foreign = AddNamespace("foreign");
  HttpProxy proxy = HttpProxy::ForGateway();
  sandbox().Restart("gateway", {"--kubeconfig=" + proxy.WriteKubeconfig()});
  const auto has_asked_for = [&](std::string_view part) {
    return std::ranges::any_of(proxy.Requests(), [&](const ProxiedRequest& request) {
      return absl::StrContains(request.path, part);
    });
  };
  Start(2);
  const StringMap before = PodUids();
  EXPECT_TRUE(has_asked_for(ns() + "/pods?"));
  EXPECT_FALSE(has_asked_for("/api/v1/pods?"));
  EXPECT_FALSE(has_asked_for(foreign.ns()));

  for (size_t i = 0; i < kube::NamespaceWatcher::kMaxNamespaces; ++i) {
    AddNamespace(absl::StrCat(i)).Apply(R"(
      {apiVersion: lockstep.dev/v1, kind: AMQPUser, metadata: {name: app},
       spec: {serverRef: {name: none}}})");
  }
  Eventually("it watches all namespaces", [&] { return has_asked_for("/api/v1/pods?"); });
  LosePod("node-0");
  AwaitSet();
  EXPECT_THAT(Restarted(before), testing::ElementsAre("node-0"));
}

}  // namespace
}  // namespace lockstep::e2e
