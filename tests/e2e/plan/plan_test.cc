// What `lockstep plan` and `lockstep render` say, and that they only read.
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "tests/e2e/daemonset_fixture/fixture.h"
#include "tests/support/yaml.h"

namespace lockstep::e2e {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

// Nine letters, so that its base64 is the same whatever follows.
constexpr const char* kPlanted = "swordfish";

constexpr const char* kSetYaml = R"(
apiVersion: lockstep.dev/v1
kind: ConfiguredDaemonSet
metadata: {name: agent}
spec:
  templateSyntax: Jinja2
  template:
    spec:
      nodeSelector: {role: compute}
      containers: [{name: agent, image: "agent:1"}]
      volumes: [{name: c, secret: {secretName: conf}}]
  amqpUser: {serverRef: {name: rabbit}, user: "u-{{ node.name }}"}
  amqpUsers: [{as: api, name: api}]
  values: {workers: 4, gone: 1}
  valuesFrom: [{name: db, secretRef: {name: db}}]
  configs:
  - name: conf
    files:
      agent.conf: |
        db = {{ db.password }} {{ db.password | b64encode }}
        workers = {{ workers }} on {{ node.name }}
        transport_url = {{ amqp.transport_url }}
        api = {{ amqp.api.uri }}
)";
constexpr const char* kSharedUser = R"(
---
{apiVersion: lockstep.dev/v1, kind: AMQPUser, metadata: {name: api}, spec: {serverRef: {name: rabbit}}}
)";

std::string SecretWith(std::string_view password) {
  return absl::StrCat("\n---\n{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: ",
                      "{password: ", password, "}}\n");
}

std::string SetWith(std::string_view changes) {
  Json set = Yaml(kSetYaml);
  set["spec"].merge_patch(Yaml(changes));
  return DumpJson(set);
}

// Starting a fleet takes seconds and a plan changes nothing, so each test makes many plans.
class PlanTest : public DaemonSetTest {
 protected:
  const std::string all_ = kSetYaml + SecretWith(kPlanted) + kSharedUser;
  const Json every_node_ = {"node-0", "node-1", "node-2"};

  void AddFleet() {
    AddServer();
    AddNodes(3, kCompute);
  }
  void AwaitFleet() {
    Eventually("every node is available", [&] { return IntAt(SetStatus(), "available") == 3; });
    AwaitSet();
  }

  // Expects `exit_code`, and that nothing secret is printed.
  std::string Run(Args args, const std::string& input, int exit_code) {
    args.insert(args.end(), {"-f", "-"});
    const Output output = Lockstep(args, input);
    EXPECT_EQ(output.exit_code, exit_code) << output;
    for (const std::string& secret : secrets_) {
      EXPECT_THAT(output.out + output.err, Not(HasSubstr(secret)));
    }
    return output.out + (args[0] == "plan" && exit_code < 2 ? "" : output.err);
  }
  Json PlanOfSet(const std::string& input, int exit_code = 1) {
    return Json::parse(Run({"plan", "-o", "json"}, input, exit_code))["sets"].at(0);
  }

  std::vector<std::string> secrets_ = {kPlanted, absl::Base64Escape(kPlanted)};
};

TEST_F(PlanTest, ShowsWhatAChangeDoesWithoutAWriteOrASecret) {
  AddFleet();
  EXPECT_EQ(PlanOfSet(all_)["nodes"]["added"], every_node_);
  Kubectl({"apply", "-f", "-"}, all_).Checked();
  AwaitFleet();
  for (const Json& user : List("AMQPUser")) {
    secrets_.push_back(SecretData(StringAt(user, "status", "secretName")).at("password"));
  }
  EXPECT_THAT(Run({"plan"}, all_, 0), HasSubstr("Plan: no changes"));
  EXPECT_THAT(Run({"diff"}, all_, 0), IsEmpty());

  const std::string edited = absl::StrReplaceAll(kSetYaml, {{"on {{", "for {{"}});
  EXPECT_THAT(Run({"diff"}, edited, 1), HasSubstr("\n    +workers = {{ workers }} for {{"));
  EXPECT_THAT(
      Run({"plan"}, edited, 1),
      AllOf(HasSubstr("3 nodes restarted: node-0, node-1, node-2; shown for node-0"),
            HasSubstr("\n     db = ******** "), HasSubstr("\n    +workers = 4 for node-0\n"),
            HasSubstr("rabbit://u-node-0:********@"), HasSubstr("3 waves")));
  EXPECT_THAT(
      Run({"render", "--node", "node-1", "--config", "conf", "--file", "agent.conf"}, edited, 0),
      ::testing::StartsWith("db = ******** KioqKioqKio=\nworkers = 4 for node-1\n"));

  // The set is not in these inputs.
  const std::string new_secret = SecretWith(absl::StrCat(kPlanted, "2"));
  for (const char* format : {"text", "markdown", "json"}) {
    EXPECT_THAT(Run({"plan", "-o", format}, new_secret, 1), HasSubstr("+db = ***changed*** "));
  }
  EXPECT_THAT(Run({"plan"}, absl::StrReplaceAll(kSharedUser, {{"spec: {", "spec: {user: b, "}}), 1),
              AllOf(HasSubstr("3 to restart"), HasSubstr("+api = amqp://b:***changed***@")));
  EXPECT_EQ(
      PlanOfSet(
          "{apiVersion: v1, kind: Node, metadata: {name: node-1, labels: {role: x}}}")["users"]
                                                                                      ["retired"],
      Json({"node-1"}));

  const Json staged = PlanOfSet(SetWith(R"(
      {values: {workers: 8}, overrides: [{nodeNames: [node-2], values: {workers: 2}}],
       rollout: {maxUnavailable: 3, canary: {nodes: 1, soak: 1h}},
       drain: {before: [Update], jobTemplate: {spec: {template: {spec: {containers: [{name: d, image: d}]}}}}}})"));
  EXPECT_EQ(staged["canaries"], Json({"node-0"}));
  EXPECT_EQ(staged["waves"], 2);
  EXPECT_EQ(staged["drained"], every_node_);
  EXPECT_EQ(staged["groups"].size(), 2);
  const Json typo = PlanOfSet(SetWith("template: {spec: {nodeSelector: {role: comptue}}}"));
  EXPECT_EQ(typo["nodes"]["removed"], every_node_);
  EXPECT_EQ(typo["approvalRequired"], true);

  EXPECT_THAT(Run({"plan"}, SetWith(R"(configs: [
          {name: conf, files: {a: "{{ wrokers }}\n{% if node.name == 'node-1' %}{{ one }}{% endif %}"}},
          {name: open, kind: ConfigMap, files: {b: "\n{{ db.password }}"}}])"),
                  2),
              AllOf(HasSubstr("2 errors on 3 nodes"), HasSubstr("conf/a:1: wrokers is undefined"),
                    HasSubstr("open/b"), HasSubstr("1 error on 1 node: node-1"),
                    HasSubstr("conf/a:2: one")));
  EXPECT_THAT(Run({"plan"}, SetWith("template: {spec: {hostNetwrok: true}}"), 2),
              HasSubstr("hostNetwrok\""));
  EXPECT_EQ(
      PlanOfSet(SetWith("template: {spec: {volumes: [{name: v, configMap: {name: absent}}]}}"),
                2)["nodes"]["failed"],
      every_node_);
  Apply(ReadText("examples/sandbox-certificates.yaml"));
  Kubectl({"wait", "--for=condition=Established", "crd/certificates.cert-manager.io"}).Checked();
  EXPECT_THAT(
      Run({"plan"}, SetWith(R"(
serviceAccountName: default
nodeResources:
- {apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: "{{ node.name }}"},
   spec: {secretName: "tls-{{ node.name }}"}}
valuesFrom: [{name: tls, secretRef: {name: "tls-{{ node.name }}"}}]
configs: [{name: conf, files: {key.pem: "{{ tls['tls.key'] }}"}}])"),
          1),
      AllOf(HasSubstr("3 nodes restarted"), HasSubstr("key.pem\n    @@ -0,0 +1 @@\n    +***")));
  EXPECT_THAT(start().WritesByAgent("lockstep-cli"), IsEmpty());

  // What a pause holds back is pending, until an input adds to it, calls it off or lets it go.
  const std::string paused = SetWith("{values: {workers: 5}, rollout: {paused: true}}");
  Lockstep({"apply", "-f", "-"}, paused).Checked();
  Eventually("the audit log does show a real write by this program",
             [&] { return !start().WritesByAgent("lockstep-cli").empty(); });
  const Json waiting = PlanOfSet(paused, 0);
  EXPECT_EQ(waiting["pending"]["nodes"]["restarted"], every_node_);
  EXPECT_THAT(waiting["nodes"]["restarted"], IsEmpty());
  EXPECT_EQ(PlanOfSet(SetWith("values: {workers: 5}"))["nodes"]["restarted"], every_node_);
  EXPECT_EQ(PlanOfSet(kSetYaml)["calledOff"], every_node_);
}

TEST_F(PlanTest, AnAccountThatOnlyReadsPlansWhatHelmInstalled) {
  AddFleet();
  // Helm would take the set's templates for its own.
  const std::filesystem::path chart = NewFolder();
  WriteFile(chart / "Chart.yaml", "{apiVersion: v2, name: agent, version: 1.0.0}");
  WriteFile(chart / "all.yaml", all_);
  WriteFile(chart / "templates/all.yaml", R"({{ .Files.Get "all.yaml" }})");
  RunCommand({"helm", "--kubeconfig", kubeconfig(), "install", "agent", chart}).Checked();
  Apply(absl::StrReplaceAll(ReadText("examples/plan-account.yaml"), {{": default", ": $NS"}}));
  AwaitFleet();

  const Args reader = {"plan", "--kubeconfig", KubeconfigOf(*this, "lockstep-plan")};
  const auto as_reader = [&] {
    return Lockstep({"plan", reader[1], reader[2], "-f", "-"}, kSetYaml);
  };
  Eventually("the account has its rights", [&] { return as_reader().exit_code == 0; });
  for (const Args& plan : {reader, Args{"plan"}}) {
    EXPECT_THAT(Run(plan, all_, 0), HasSubstr("Plan: no changes"));
    EXPECT_THAT(
        Run(plan, SetWith("values: {workers: 8, gone: null}"), 1),
        AllOf(HasSubstr("(spec.values.gone, spec.values.workers)"), HasSubstr("3 to restart")));
    EXPECT_THAT(Run(plan, SetWith("values: null"), 2), HasSubstr("workers is undefined"));
    EXPECT_THAT(Run(plan, SetWith("rolout: {paused: true}"), 2), HasSubstr("spec.rolout"));
  }
  EXPECT_THAT(Run(reader, SecretWith("other"), 1),
              AllOf(HasSubstr("3 to restart"), HasSubstr("may not create pods, patch secrets")));

  Delete("RoleBinding", "lockstep-plan");
  Eventually("the plan names the rights that it lacks", [&] {
    const Output output = as_reader();
    return output.exit_code == 2 && absl::StrContains(output.err, "list secrets, list pods");
  });
  EXPECT_THAT(start().WritesByAgent("lockstep-cli"), IsEmpty());
}

TEST_F(PlanTest, ATakeoverIsPlannedPastTheStepThatAPersonTakes) {
  AddFleet();
  Apply(ReadText("examples/takeover/daemonset.yaml"));
  Eventually("the old pods run", [&] { return ReadyPods().size() == 3; });
  Json set = Yaml(ReadText("examples/takeover/set.yaml"));
  EXPECT_THAT(Run({"plan"}, DumpJson(set), 1),
              AllOf(HasSubstr("3 to restart"), HasSubstr("--cascade=orphan")));
  set["spec"].erase("takeOver");
  EXPECT_THAT(Run({"plan"}, DumpJson(set), 2), HasSubstr("select them with spec.takeOver"));
}

TEST(RenderTest, OfflineItNeedsNoClusterAndTakesTheFirstNodeOfThatName) {
  const std::string input = kSetYaml + SecretWith(kPlanted) + R"(---
{apiVersion: v1, kind: Node, metadata: {name: a, labels: {role: compute}}}
---
{apiVersion: v1, kind: Node, metadata: {name: a}}
---
{apiVersion: v1, kind: Node, metadata: {name: b}}
)";
  const auto render = [&](const std::string& node, Args more = {}) {
    more.insert(more.begin(), {"lockstep", "render", "--offline", "-f", "-", "--node", node});
    return RunCommand(more, {.input = input});
  };
  EXPECT_EQ(render("a", {"--file", "agent.conf"}).Checked(),
            "db = ******** KioqKioqKio=\nworkers = 4 on a\n"
            "transport_url = rabbit://u-a:********@rabbitmq.invalid:5672/%2F\n"
            "api = amqp://default.api:********@rabbitmq.invalid:5672/%2F\n");
  EXPECT_THAT(render("a").Checked(), HasSubstr("image: agent:1"));
  EXPECT_THAT(render("a", {"--file", "x"}).err, HasSubstr("The node has: conf/agent.conf"));
  EXPECT_THAT(render("b").err, HasSubstr("does not select b"));
  EXPECT_THAT(render("c").err, HasSubstr("the input has no Node c"));
}

}  // namespace
}  // namespace lockstep::e2e
