// Nodes with further users, a certificate and sources of their own.

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "lib/base/parallel.h"
#include "tests/e2e/daemonset_fixture/fixture.h"
#include "tests/support/yaml.h"

namespace lockstep::e2e {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;

constexpr const char* kRenew = "sandbox.lockstep.dev/renew";

constexpr const char* kNotify = R"(
amqpUsers: [{as: notify, spec: {serverRef: {name: telemetry}, user: "n-{{ node.name }}"}}]
configs:
- name: conf
  files:
    agent.conf: |
      transport_url = {{ amqp.transport_url }}
      [notifications]
      transport_url = {{ amqp.notify.transport_url }}
)";

constexpr const char* kCertificate = R"(
serviceAccountName: deployer
nodeResources:
- apiVersion: cert-manager.io/v1
  kind: Certificate
  metadata: {name: "tls-{{ node.name }}"}
  spec: {secretName: "tls-{{ node.name }}", dnsNames: ["{{ node.name }}"]}
valuesFrom: [{name: tls, secretRef: {name: "tls-{{ node.name }}"}}]
)";

constexpr const char* kWholeFleet = R"(
amqpUsers:
- {as: notify, spec: {serverRef: {name: telemetry}, user: "n-{{ node.name }}"}}
- {as: api, name: api}
configs:
- name: conf
  files:
    agent.conf: |
      transport_url = {{ amqp.transport_url }}
      transport_url = {{ amqp.notify.transport_url }}
      transport_url = {{ amqp.api.transport_url }}
    tls.crt: '{{ values.tls["tls.crt"] }}'
rollout: {maxUnavailable: 40}
)";

class Compute : public DaemonSetTest {
 protected:
  Broker AddSecondBroker(const std::string& name) {
    const Broker second = sandbox().AddBroker(name);
    AddServer(name, {{"checkInterval", check_interval_}}, second);
    return second;
  }

  void AddIssuer() {
    Apply(ReadText("examples/sandbox-certificates.yaml"));
    Eventually("Certificates can be listed", [&] { return List("Certificate").empty(); });
    DeclareDeployer(*this);
  }

  // How many pods the gateway has made since `mark`.
  static int PodsMade(const Mark& mark) {
    return static_cast<int>(std::ranges::count_if(mark.GatewayWrites(), [](const Write& write) {
      return write.resource == "pods" && write.verb == "create" && write.code == 201;
    }));
  }

  std::string check_interval_ = "1s";
};

TEST_F(Compute, TwoHundredNodesRotateRenewAndMoveToAThirdBroker) {
  constexpr int kNodes = 200;
  check_interval_ = "30s";
  AddIssuer();
  AddServer("rabbit", {{"checkInterval", check_interval_}});
  const Broker telemetry = AddSecondBroker("telemetry");
  const Broker green = AddSecondBroker("green");
  Apply(
      "{apiVersion: lockstep.dev/v1, kind: AMQPUser, metadata: {name: api}, "
      "spec: {serverRef: {name: rabbit}, user: api}}");
  const std::vector<std::string> nodes = AddNodes(kNodes, kCompute);
  ApplySet(absl::StrCat(kCertificate, kWholeFleet));
  const auto await = [](std::string_view what, absl::FunctionRef<bool()> condition) {
    Eventually(what, condition, 5 * Patience());
  };
  await("all are available", [&] { return IntAt(SetStatus(), "available") == kNodes; });
  AvailabilityWatch watch(kubeconfig(), ns());
  const auto roll = [&](absl::FunctionRef<void()> change) {
    const Mark mark;
    const size_t finished = Events("RolloutFinished").size();
    change();
    await("the rollout ends", [&] {
      const Json set = Get(kSetKind, kSet);
      return IsReady(set) && PodsMade(mark) >= kNodes &&
             Events("RolloutFinished").size() > finished;
    });
    return PodsMade(mark);
  };

  EXPECT_EQ(roll([&] {
              Change("rollout: {paused: true}");
              AwaitSet();
              Lockstep({"rotate", "user/api"}).Checked();
              Lockstep({"rotate", kSet}).Checked();
              Eventually("the shared user has rotated", [&] {
                const Json user = Get("AMQPUser", "api");
                return IsReady(user) && StringAt(user, "status", "username") != "api";
              });
              Change("rollout: {paused: false}");
            }),
            kNodes)
      << "three credentials change in one restart";
  await("the first users have gone", [&] {
    return !broker().Users().contains("api") && broker().Users().size() == kNodes + 1 &&
           !telemetry.Users().contains("n-node-0") && telemetry.Users().size() == kNodes;
  });

  EXPECT_EQ(roll([&] {
              ParallelFor(kNodes, 4, [&](size_t i) {
                Annotate("Certificate", "tls-" + nodes[i], kRenew, "1");
              });
            }),
            kNodes);
  EXPECT_EQ(SecretData(ConfigName("node-7"))["tls.crt"], SecretData("tls-node-7")["tls.crt"]);

  EXPECT_EQ(roll([&] { Change("amqpUser: {serverRef: {name: green}}"); }), kNodes);
  await("only the shared user is left on the first broker",
        [&] { return broker().Users().size() == 1; });
  EXPECT_THAT(green.Users(), SizeIs(kNodes));

  EXPECT_THAT(start().Logins("refused"), IsEmpty());
  EXPECT_LE(watch.MostUnavailable(), 40);
  EXPECT_THAT(watch.Doubled(), IsEmpty());

  Label("Node", "node-199", "role", nullptr);
  AwaitNothingOn("node-199");
  EXPECT_FALSE(Exists("Certificate", "tls-node-199"));
  Eventually("its certificate's Secret is gone", [&] { return !Exists("Secret", "tls-node-199"); });
  EXPECT_THAT(Names("Secret"), Each(Not(HasSubstr("node-199"))));
  EXPECT_THAT(green.Users(), Each(Not(HasSubstr("node-199"))));
  EXPECT_THAT(telemetry.Users(), Each(Not(HasSubstr("node-199"))));
  ExpectQuiet();
}

TEST_F(Compute, AFurtherUserIsAddedRotatedRevokedAndRemovedWithoutTouchingTheFirst) {
  const Broker telemetry = AddSecondBroker("telemetry");
  Start(2);
  const Json first = broker().Get("users/u-node-0");
  const Mark added;
  Change(kNotify);
  AwaitConfig({"node-0", "node-1"}, "rabbit://n-node-");
  AwaitSet();
  EXPECT_EQ(PodsMade(added), 2);
  EXPECT_EQ(broker().Get("users/u-node-0"), first);
  EXPECT_THAT(Lockstep({"status", kSet}).Checked(), HasSubstr("u-node-1,n-node-1"));
  EXPECT_THAT(Lockstep({"explain", kSet, "--node", "node-0"}).Checked(),
              AllOf(ContainsRegex("Further users: +notify: n-node-0"),
                    HasSubstr("rabbit://n-node-0:********@")));

  Lockstep({"rotate", kSet, "--node", "node-0"}).Checked();
  Eventually("both of its old users have gone", [&] {
    return !broker().Users().contains("u-node-0") && !telemetry.Users().contains("n-node-0");
  });
  EXPECT_THAT(start().Logins("refused"), IsEmpty());

  Lockstep({"revoke", kSet, "--node", "node-0"}).Checked();
  Eventually("it has no user on either broker", [&] {
    return broker().Users() == NodeNames{"u-node-1"} && telemetry.Users() == NodeNames{"n-node-1"};
  });

  ApplySet("revokedNodes: [node-0]");
  Change("amqpUsers: null");
  Change(
      R"(configs: [{name: conf, files: {agent.conf: "transport_url = {{ amqp.transport_url }}"}}])");
  Eventually("the further user has gone", [&] { return telemetry.Users().empty(); });
  EXPECT_THAT(broker().Users(), ElementsAre("u-node-1"));
}

TEST_F(Compute, NoPodGoesWhileOneOfItsBrokersIsDown) {
  AddSecondBroker("telemetry");
  Start(2, kNotify);
  const StringMap before = PodUids();
  const Json management = Get("AMQPServer", "telemetry")["spec"]["management"];
  Patch("AMQPServer", "telemetry", "spec: {management: {url: 'http://127.0.0.1:1'}}");
  AwaitCondition("AMQPServer", "telemetry", "Ready", "False");
  Lockstep({"rotate", kSet}).Checked();
  Eventually("the set names the user",
             [&] { return absl::StrContains(DumpJson(SetStatus()["problems"]), "-notify-"); });
  EXPECT_THAT(Restarted(before), IsEmpty());

  const Mark mark;
  PatchObject("AMQPServer", "telemetry", {{"spec", {{"management", management}}}});
  Lockstep({"rollout", "status", kSet, "--timeout=2m"}).Checked();
  EXPECT_EQ(PodsMade(mark), 2);
  EXPECT_THAT(start().Logins("refused"), IsEmpty());
}

TEST_F(Compute, ANodesOwnSourceHoldsUpAndRestartsThatNodeAlone) {
  const auto write_source = [&](const std::string& node, const std::string& text) {
    Apply(absl::StrCat("{apiVersion: v1, kind: Secret, metadata: {name: own-", node,
                       "}, stringData: {text: ", text, "}}"));
  };
  AddServer();
  AddNodes(3, kCompute);
  write_source("node-0", "one");
  write_source("node-1", "one");
  ApplySet(R"(
template:
  spec:
    volumes:
    - {name: c, secret: {secretName: conf}}
    - {name: own, secret: {secretName: "own-{{ node.name }}"}}
valuesFrom: [{name: own, secretRef: {name: "own-{{ node.name }}"}}]
configs: [{name: conf, files: {agent.conf: "text = {{ values.own.text }}"}}]
)");
  AwaitConfig({"node-0", "node-1"}, "text = one");
  AwaitProblem("node-2", "SecretNotFound");
  EXPECT_EQ(ChildOn("Pod", "node-1")["spec"]["volumes"][1]["secret"]["secretName"], "own-node-1");

  const StringMap before = PodUids();
  write_source("node-1", "hush");
  AwaitConfig({"node-1"}, "text = hush");
  write_source("node-2", "one");
  AwaitConfig({"node-2"}, "text = one");
  EXPECT_THAT(Restarted(before), ElementsAre("node-1"));
  EXPECT_THAT(Lockstep({"explain", kSet, "--node", "node-1"}).Checked(),
              AllOf(HasSubstr("text = ********"), Not(HasSubstr("hush"))));

  AwaitSet();
  const StringMap running = PodUids();
  Delete("Secret", "own-node-0");
  AwaitProblem("node-0", "SecretNotFound");
  EXPECT_THAT(Restarted(running), IsEmpty());
}

TEST_F(Compute, NodeResourcesAreWrittenAsTheAccountAndARevokedOrNewMachineLosesThem) {
  AddIssuer();
  Start(2, kCertificate);
  for (const Write& write : start().GatewayWrites()) {
    if (write.resource != "certificates") continue;
    EXPECT_EQ(write.impersonated, absl::StrCat("system:serviceaccount:", ns(), ":deployer"));
  }
  EXPECT_THAT(Lockstep({"explain", kSet, "--node", "node-0"}).Checked(),
              HasSubstr("Certificate/tls-node-0: Ready"));

  // The gateway itself may not watch Certificates, so this needs a watch as the account.
  EXPECT_THAT(sandbox().Log("gateway"), Not(HasSubstr("cannot watch resource")));

  const std::string first = UidOf(Get("Certificate", "tls-node-0"));
  Delete("Node", "node-0");
  AddNode("node-0", kCompute);
  Eventually("the new machine has another", [&] {
    const Json certificate = Get("Certificate", "tls-node-0");
    return IsReady(certificate) && UidOf(certificate) != first;
  });
  Change("revokedNodes: [node-1]");
  Eventually("the revoked node has none", [&] { return !Exists("Certificate", "tls-node-1"); });
}

TEST_F(Compute, APodWaitsForItsNodeResources) {
  DeclareDeployer(*this);
  AddServer();
  AddNodes(1, kCompute);
  ApplySet(R"(
serviceAccountName: deployer
nodeResources:
- apiVersion: batch/v1
  kind: Job
  metadata: {name: "enrol-{{ node.name }}"}
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: sandbox-hang}]}}}
)");
  Eventually("the Job runs", [&] { return ReadyPods("job-name=enrol-node-0").size() == 1; });
  ExpectQuiet();
  EXPECT_THAT(PodUids(), IsEmpty());
  PatchObject("Pod", NameOf(ReadyPods()[0]), {{"status", {{"phase", "Succeeded"}}}}, "status");
  AwaitConfig({"node-0"}, "workers");
}

TEST_F(Compute, TemplatesSeeHostsAndVhosts) {
  Start(1, R"(
amqpUser: {vhosts: [{name: nova}, {name: a/b}]}
configs:
- name: conf
  files:
    agent.conf: |
      transport_url = {{ amqp.vhosts["a/b"].transport_url }}
      hosts = {{ join(amqp.hosts, ",") }}
      me = {{ regexEscape("a.b") }}
)");
  EXPECT_THAT(ConfigText("node-0"), AllOf(HasSubstr("/a%2Fb\n"), HasSubstr("me = a\\.b"),
                                          HasSubstr("hosts = " + broker().address)));
}

TEST_F(Compute, BadInputNamesItsFieldAndChangesNothingThatRuns) {
  DeclareDeployer(*this);
  Start(2);
  const StringMap before = PodUids();
  const Mark mark;
  const auto refusal = [&](std::string_view changes) {
    Json set = Get(kSetKind, kSet);
    set["metadata"] = {{"name", kSet}};
    set["spec"].merge_patch(Yaml(changes));
    return Refusal(DumpJson(set));
  };
  EXPECT_THAT(refusal("amqpUsers: [{as: a, name: x}, {as: a, name: y}]"), HasSubstr("amqpUsers"));
  EXPECT_THAT(refusal("amqpUsers: [{as: password, name: x}]"),
              AllOf(HasSubstr("amqpUsers[0].as"), HasSubstr("reserved")));
  EXPECT_THAT(refusal("nodeResources: [{apiVersion: v1, kind: ConfigMap, metadata: {name: x}}]"),
              HasSubstr("serviceAccountName is required"));

  const std::pair<const char*, const char*> cases[] = {
      {"nodeResources: [{apiVersion: v1, kind: ConfigMap, metadata: {name: same}}]",
       "nodeResources[0].metadata.name"},
      {"nodeResources: [{apiVersion: v1, kind: Namespace, metadata: {name: '{{ node.name }}'}}]",
       "nodeResources[0]: Namespace is cluster-scoped"},
      {"template: {spec: {hostname: '{{ node.name }}'}}", "template.spec.hostname"},
  };
  for (const auto& [change, field] : cases) {
    ApplySet(absl::StrCat("serviceAccountName: deployer\n", change));
    EXPECT_THAT(AwaitSetReason("InvalidSpec"), HasSubstr(field));
  }
  ApplySet("amqpUsers: [{as: api, name: absent}]");
  EXPECT_THAT(AwaitSetReason("AMQPUserNotFound"), HasSubstr("amqpUsers"));
  EXPECT_THAT(Restarted(before), IsEmpty());
  EXPECT_EQ(PodsMade(mark), 0);

  // Only rendering shows that these two names are one.
  ApplySet(R"(
serviceAccountName: deployer
rollout: {maxUnavailable: 2}
nodeResources:
- apiVersion: v1
  kind: ConfigMap
  metadata: {name: '{% if node.name %}same{% endif %}'}
)");
  EXPECT_THAT(AwaitSetReason("NotOwned"),
              AllOf(HasSubstr("nodeResources"), HasSubstr("metadata.name of its own")));
  EXPECT_THAT(Restarted(before), IsEmpty());
}

}  // namespace
}  // namespace lockstep::e2e
