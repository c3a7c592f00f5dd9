// What each node's config and pod contain, and what bad input does to them.

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tests/e2e/daemonset_fixture/fixture.h"
#include "tests/e2e/harness/proxy.h"
#include "tests/support/admission.h"

namespace lockstep::e2e {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::Pair;

class Config : public DaemonSetTest {
 protected:
  // A change that makes `lines` and the transport_url the config.
  static std::string File(std::string_view lines) {
    const std::string text = absl::StrCat(lines, "\ntransport_url = {{ amqp.transport_url }}\n");
    return absl::StrCat("configs: [{name: conf, files: {agent.conf: ", DumpJson(text), "}}]\n");
  }
  void ApplyDb(std::string_view password, std::string_view more = "") {
    Apply(absl::StrCat("{apiVersion: v1, kind: Secret, metadata: {name: db}, ", more,
                       "stringData: {password: ", password, "}}"));
  }
  static constexpr const char* kFromDb = "valuesFrom: [{name: db, secretRef: {name: db}}]\n";
};

TEST_F(Config, FixedNameImmutableSecretsAreValidInputs) {
  ApplyDb("s3cret", "immutable: true, ");
  AddServer();
  Patch("Secret", "rabbit-admin", "immutable: true");
  AddNodes(2, kCompute);
  ApplySet(kFromDb + File("db = {{ values.db.password }}"));
  AwaitConfig({"node-0", "node-1"}, "db = s3cret");
  AwaitSet();
  for (const Json& secret : List("Secret", kChildren)) {
    EXPECT_THAT(NameOf(secret), ::testing::ContainsRegex("-[a-z0-9]{8,}$"));
  }
  ExpectQuiet();
}

TEST_F(Config, OverridesChangeValuesAndContainersAndRestartOnlyTheirNodes) {
  Start(3);
  Label("Node", "node-1", "gpu", "true");
  const StringMap before = PodUids();
  Change(R"(
overrides:
- selector: {matchLabels: {gpu: "true"}}
  values: {workers: 8}
  containers: [{name: agent, image: "agent:gpu", env: [{name: GPU, value: "1"}]}]
- {nodeNames: [node-1], values: {workers: 16}}
)");
  Json container;
  Eventually("node-1 has the other image", [&] {
    container = ChildOn("Pod", "node-1")["spec"]["containers"][0];
    return container["image"] == "agent:gpu";
  });
  AwaitConfig({"node-1"}, "workers = 16");
  AwaitSet();
  EXPECT_EQ(container["env"][0]["name"], "GPU");
  EXPECT_THAT(Restarted(before), ElementsAre("node-1"));

  Label("Node", "node-2", "gpu", "true");
  AwaitConfig({"node-2"}, "workers = 8");
  EXPECT_THAT(Restarted(before), ElementsAre("node-1", "node-2"));
}

TEST_F(Config, AnOverrideSparesANodeWhoseLabelIsNotYetSeen) {
  Start(2);
  const StringMap before = PodUids();
  const StalledWatch stalled("nodes");
  RestartGateway({stalled.flag()});
  Label("Node", "node-1", "small", "true");
  Change(R"(
values: {workers: 8}
overrides: [{selector: {matchLabels: {small: "true"}}, values: {workers: 4}}]
)");
  AwaitSet();
  EXPECT_THAT(Restarted(before), ElementsAre("node-0"));
  sandbox().Kill("gateway");
}

TEST_F(Config, SourcesAreWatchedAndAMissingOneDeletesNothing) {
  ApplyDb("first");
  Start(2, kFromDb + File("db = {{ values.db.password }}"));
  ApplyDb("second");
  AwaitConfig({"node-0", "node-1"}, "db = second");

  const StringMap before = PodUids();
  Delete("Secret", "db");
  EXPECT_THAT(AwaitSetReason("SecretNotFound"), HasSubstr("/db"));
  ExpectQuiet();
  ApplyDb("second");
  AwaitSet();
  EXPECT_THAT(Restarted(before), IsEmpty());
}

TEST_F(Config, AConfigMapCannotUseSecretValues) {
  ApplyDb("marker-s3cret");
  Start(1, kFromDb);
  const auto with_map = [&](std::string_view text) {
    Json configs = Get(kSetKind, kSet)["spec"]["configs"];
    configs[1] = {{"name", "plain"}, {"kind", "ConfigMap"}, {"files", {{"f", text}}}};
    PatchObject(kSetKind, kSet, {{"spec", {{"configs", configs}}}});
  };
  for (const char* secret : {"values.db.password", "amqp.password", "amqp.transport_url"}) {
    with_map(absl::StrCat("{{ ", secret, " }}"));
    EXPECT_THAT(AwaitSetReason("RenderFailed"), AllOf(HasSubstr("ConfigMap"), HasSubstr(secret)));
  }
  EXPECT_THAT(List("ConfigMap", kChildren), IsEmpty());
  EXPECT_THAT(sandbox().Log("gateway") + DumpJson(SetStatus()), Not(HasSubstr("marker-s3cret")));

  with_map("{{ amqp.username }} {{ values.workers }}");
  Eventually("the ConfigMap exists",
             [&] { return ChildOn("ConfigMap", "node-0")["data"]["f"] == "u-node-0 4"; });
}

TEST_F(Config, ARenderErrorOnOneNodeLeavesItsPodAndBlocksNoOther) {
  Start(3);
  Label("Node", "node-1", "rack", "a");
  Label("Node", "node-2", "rack", "b");
  const StringMap before = PodUids();
  Change(File("# first line\nrack = {{ node.labels.rack }}"));

  AwaitConfig({"node-1", "node-2"}, "rack = ");
  EXPECT_THAT(AwaitSetReason("RenderFailed"),
              AllOf(HasSubstr("node-0"), HasSubstr("agent.conf:2")));
  Eventually("only that node has a problem", [&] { return Problems().size() == 1; });
  EXPECT_THAT(Problems(), ElementsAre(Pair("node-0", "RenderFailed")));
  EXPECT_THAT(Restarted(before), ElementsAre("node-1", "node-2"));
  ExpectQuiet();

  Label("Node", "node-0", "rack", "c");
  AwaitConfig({"node-0"}, "rack = c");
}

TEST_F(Config, ANodesAnnotationIsDataAndCannotChooseAUsername) {
  AddServer();
  AddNode("n", kCompute);
  Annotate("Node", "n", "note", "{{ amqp.password }}");
  ApplySet(File("note = {{ node.annotations.note }}"));
  AwaitConfig({"n"}, "note = {{ amqp.password }}");
  Annotate("Node", "n", "note", nullptr);
  AwaitProblem("n", "RenderFailed");
  Annotate("Node", "n", "note", "changed");
  AwaitConfig({"n"}, "note = changed");

  Change(R"(amqpUser: {user: "{{ node.annotations.note }}"})");
  EXPECT_THAT(AwaitSetReason("RenderFailed"), HasSubstr("amqpUser/user"));
  EXPECT_THAT(broker().Users(), ElementsAre("u-n"));
}

TEST_F(Config, AUsernameThatRendersAsNothingIsNotTakenForTheDefault) {
  Start(1);
  Change("amqpUser: {user: null}");
  AwaitSet();
  Change(R"(amqpUser: {user: '{% if node.name == "other" %}a{% endif %}'})");
  EXPECT_THAT(AwaitSetReason("RenderFailed"), HasSubstr("amqpUser/user renders as an empty name"));
}

TEST_F(Config, ARevertReusesTheOldVersionAndHistoryStaysBounded) {
  Start(1);
  const Json first = Get("Secret", ConfigName("node-0"));
  Change("values: {workers: 5}");
  AwaitConfig({"node-0"}, "workers = 5");
  Change("values: {workers: 4}");
  AwaitConfig({"node-0"}, "workers = 4");
  EXPECT_EQ(UidOf(Get("Secret", ConfigName("node-0"))), UidOf(first));

  for (int workers = 6; workers < 10; ++workers) {
    Change(absl::StrCat("values: {workers: ", workers, "}"));
    AwaitConfig({"node-0"}, absl::StrCat("workers = ", workers));
  }
  Eventually("the credential, the current config and one before it remain",
             [&] { return List("Secret", kChildren).size() == 3; });
}

TEST_F(Config, AVersionDeletedInUseComesBackUnderItsNameWithoutARestart) {
  Start(1);
  const StringMap before = PodUids();
  const Json config = Get("Secret", ConfigName("node-0"));
  Delete("Secret", NameOf(config));
  Eventually("it is back", [&] {
    const Json now = Get("Secret", NameOf(config));
    return !now.is_null() && UidOf(now) != UidOf(config);
  });
  EXPECT_EQ(Get("Secret", NameOf(config))["data"], config["data"]);
  EXPECT_THAT(Restarted(before), IsEmpty());
}

TEST_F(Config, BadInputNamesItsCauseAndRestartsNothing) {
  Start(2);
  const StringMap before = PodUids();
  const Json revert = Json::array(
      {Json{{"op", "replace"}, {"path", "/spec"}, {"value", Get(kSetKind, kSet)["spec"]}}});
  const std::array<std::string, 3> cases[] = {
      {File("{% if %}"), "InvalidTemplate", "agent.conf"},
      {"template: {spec: {hostNetwrok: true}}", "Invalid", "hostNetwrok"},
      {"template: {spec: {nodeSelector: {role: 5}}}", "InvalidSpec", "nodeSelector"},
      {"template: {spec: {tolerations: all}}", "InvalidSpec", "tolerations"},
      {"overrides: [{nodeNames: [a], containers: [{name: agnet}]}]", "InvalidSpec", "agnet"},
  };
  for (const auto& [change, reason, named] : cases) {
    SCOPED_TRACE(change);
    Change(change);
    EXPECT_THAT(AwaitSetReason(reason), HasSubstr(named));
    AwaitCondition(kSetKind, kSet, "Stalled", "True");
    Kubectl({"patch", "configureddaemonset", kSet, "--type=json", "-p", DumpJson(revert)})
        .Checked();
    AwaitSet();
  }
  EXPECT_THAT(Restarted(before), IsEmpty());
}

TEST_F(Config, TheSchemaRefusesWhatCannotWork) {
  const auto refusal = [&](std::string_view spec) {
    return Refusal(absl::StrCat("{apiVersion: lockstep.dev/v1, kind: ConfiguredDaemonSet, ",
                                "metadata: {name: s}, spec: {template: {}, ", spec, "}}"));
  };
  EXPECT_THAT(refusal("amqpUser: {serverRef: {name: a}, copyToSecret: b}"), HasSubstr("refused"));
  EXPECT_THAT(refusal("amqpUser: {serverRef: {name: a}, deletionPolicy: Retain}"),
              HasSubstr("refused"));
  EXPECT_THAT(refusal("overrides: [{values: {a: 1}}]"), HasSubstr("selector or nodeNames"));
  EXPECT_THAT(refusal("overrides: [{selector: {}}]"), HasSubstr("selector"));
  EXPECT_THAT(refusal("rollout: {maxUnavailable: 0}"), HasSubstr("maxUnavailable"));
  EXPECT_THAT(refusal("rollout: {canary: {nodes: 1, soak: 3d}}"), HasSubstr("soak"));
  EXPECT_THAT(refusal("valuesFrom: [{name: a}]"), HasSubstr("secretRef"));
}

TEST_F(Config, AMissingServerIsNamedAndNoPodStartsWithoutAUser) {
  AddNodes(2, kCompute);
  ApplySet();
  EXPECT_THAT(AwaitSetReason("ServerNotFound"), HasSubstr("rabbit"));
  EXPECT_THAT(List("Pod"), IsEmpty());
  AddServer();
  AwaitConfig({"node-0", "node-1"}, "workers = 4");
}

TEST_F(Config, AnInjectedSidecarAndARewrittenImageAreNoDifference) {
  AddPolicy(*this, "Mutating", "pods", "CREATE", R"(
reinvocationPolicy: Never
mutations:
- patchType: JSONPatch
  jsonPatch:
    expression: >
      [JSONPatch{op: "replace", path: "/spec/containers/0/image",
                 value: "mirror/" + object.spec.containers[0].image},
       JSONPatch{op: "add", path: "/spec/containers/-", value: {"name": "sidecar", "image": "s"}}])");
  Eventually("the policy is in force", [&] {
    const Output probe = Kubectl({"run", "probe", "--image=i", "--dry-run=server", "-o", "json"});
    return absl::StrContains(probe.out, "sidecar");
  });
  Start(1);
  const Json containers = ChildOn("Pod", "node-0")["spec"]["containers"];
  ASSERT_EQ(containers.size(), 2);
  ASSERT_EQ(containers[0]["image"], "mirror/agent:1");
  const StringMap before = PodUids();
  RestartGateway();
  ExpectQuiet();
  EXPECT_THAT(Restarted(before), IsEmpty());

  const Mark changed;
  SetImage("agent:2");
  AwaitSet();
  EXPECT_THAT(Restarted(before), ElementsAre("node-0"));
  EXPECT_EQ(changed.Logins("login").size(), 1);
}

TEST_F(Config, AForeignPodOfTheSameNameIsAConflictAndSurvives) {
  Start(1);
  const std::string name = NameOf(ChildOn("Pod", "node-0"));
  sandbox().Stop("gateway");
  Delete("Pod", name);
  AwaitGone("Pod", name);
  const Json foreign = Apply(absl::StrCat("{apiVersion: v1, kind: Pod, metadata: {name: ", name,
                                          "}, spec: {containers: [{name: c, image: i}]}}"));
  sandbox().Start("gateway");
  EXPECT_THAT(AwaitSetReason("Conflict"), HasSubstr(name));
  Delete(kSetKind, kSet);
  AwaitGone(kSetKind, kSet);
  EXPECT_EQ(UidOf(Get("Pod", name)), UidOf(foreign));
}

}  // namespace
}  // namespace lockstep::e2e
