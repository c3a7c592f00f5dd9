// The verbs for the person on call.

#include "absl/strings/match.h"
#include "tests/e2e/daemonset_fixture/fixture.h"

namespace lockstep::e2e {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

using OnCall = DaemonSetTest;

TEST_F(OnCall, StatusShowsTheFleetAndFollowsARollout) {
  Start(2);
  EXPECT_THAT(Lockstep({"status"}).Checked(), ContainsRegex("agent +2 +2 +2 +2 +0 +0 +Ready"));
  EXPECT_THAT(Lockstep({"status", kSet}).Checked(),
              ContainsRegex("node-1 +agent-node-1-.* Ready .* u-node-1"));
  const Json set = Lockstep({"status", kSet, "-o", "json"}).AsJson()["sets"][0];
  EXPECT_EQ(set["healthy"], true);
  EXPECT_EQ(set["nodes"][0]["username"], "u-node-0");

  Child watch({"lockstep", "status", kSet, "--watch"}, {.env = {{"KUBECONFIG", kubeconfig()}}});
  const auto await_line = [&](std::string_view text) {
    Eventually(text, [&] { return absl::StrContains(watch.Peek().out, text); });
  };
  await_line("[####################]  Ready");
  Change("{values: {workers: 8}, rollout: {canary: {nodes: 1, soak: 1h}}}");
  await_line("[##########..........]  CanarySoaking: 1 of 2 nodes updated");
}

TEST_F(OnCall, ExplainSaysWhyWhatForAndFromWhereAndMasksSecrets) {
  Apply("{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: marker}}");
  Start(1, R"(
rollout: {paused: true}
valuesFrom: [{name: db, secretRef: {name: db}}]
configs:
- name: conf
  files:
    agent.conf: |
      workers = {{ values.workers }}
      db = {{ values.db.password }} {{ b64enc(values.db.password) }}
      transport_url = {{ amqp.transport_url }}
)");
  const std::string password =
      SecretData(StringAt(ChildOn("AMQPUser", "node-0"), "status", "secretName"))["password"];
  const auto explain = [&](const std::string& node) {
    return Lockstep({"explain", kSet, "--node", node}).Checked();
  };
  EXPECT_THAT(explain("node-0"),
              AllOf(HasSubstr("updated: yes"), ContainsRegex("Waiting for: +nothing")));

  Change("overrides: [{nodeNames: [node-0], values: {workers: 9}}]");
  AwaitSetReason("Paused");
  const Output json = Lockstep({"explain", kSet, "--node", "node-0", "-o", "json"});
  EXPECT_EQ(json.AsJson()["waitingFor"], "its turn in the rollout");
  const std::string text = explain("node-0");
  EXPECT_THAT(text, AllOf(HasSubstr("Paused"), ContainsRegex(R"(workers +overrides\[0\] +9)"),
                          HasSubstr("workers = 9"), HasSubstr("rabbit://u-node-0:********@")));
  EXPECT_THAT(text + json.out, AllOf(Not(HasSubstr("marker")), Not(HasSubstr("bWFya2Vy")),
                                     Not(HasSubstr(password))));

  AddNode("storage");
  EXPECT_THAT(explain("storage"), HasSubstr("no, the nodeSelector needs role=compute"));
  EXPECT_THAT(explain("nowhere"), HasSubstr("no such node"));
}

TEST_F(OnCall, ExplainNamesAMisspeltConfig) {
  AddServer();
  AddNodes(1, kCompute);
  ApplySet("template: {spec: {volumes: [{name: c, secret: {secretName: cnof}}]}}");
  Eventually("it is named", [&] {
    return ::testing::Matches(::testing::ContainsRegex("Missing: +Secret/cnof"))(
        Lockstep({"explain", kSet, "--node", "node-0"}).out);
  });
}

TEST_F(OnCall, AMisspeltVerbIsNamed) {
  const Output output = Lockstep({"stauts"});
  EXPECT_EQ(output.exit_code, 2);
  EXPECT_THAT(output.err, HasSubstr(R"(no command "stauts")"));
}

TEST_F(OnCall, RotateAndRevokeActOnOneNode) {
  Start(2);
  const StringMap before = PodUids();
  Lockstep({"rotate", kSet, "--node", "node-1"}).Checked();
  Eventually("the old user is gone", [&] { return !broker().Users().contains("u-node-1"); });
  EXPECT_THAT(Restarted(before), ElementsAre("node-1"));

  EXPECT_THAT(Lockstep({"revoke", kSet, "--node", "node-9"}).err, HasSubstr("node-9"));
  EXPECT_THAT(Lockstep({"revoke", NameOf(ChildOn("AMQPUser", "node-0"))}).err,
              HasSubstr("revoke set/agent --node node-0"));
  EXPECT_EQ(Lockstep({"revoke", kSet, "--node", "node-0", "-o", "json"}).AsJson()["name"], kSet);
  Eventually("it is revoked", [&] { return !broker().Users().contains("u-node-0"); });
  EXPECT_THAT(Lockstep({"status"}).Checked(), HasSubstr("not counted: node-0"));
  Lockstep({"revoke", "set/agent", "--node", "node-0", "--undo"}).Checked();
  Eventually("it is served again",
             [&] { return Restarted(before).size() == 2 && ReadyPods().size() == 2; });
}

TEST_F(OnCall, RotateAndRevokeActOnAPlainUser) {
  AddServer();
  Apply(R"({apiVersion: lockstep.dev/v1, kind: AMQPUser, metadata: {name: api},
            spec: {serverRef: {name: rabbit}, user: api}})");
  AwaitReady("AMQPUser", "api");
  Lockstep({"rotate", "api"}).Checked();
  Eventually("it has a successor",
             [&] { return Get("AMQPUser", "api")["status"]["username"] != "api"; });
  Lockstep({"revoke", "user/api"}).Checked();
  Eventually("all its users are gone", [&] { return broker().Users().empty(); });
  EXPECT_EQ(Lockstep({"rotate", "api"}).exit_code, 1);
  EXPECT_THAT(Lockstep({"rotate", "nobody"}).err, HasSubstr("nobody"));
}

TEST_F(OnCall, ApproveTakesOnlyTheTokenForWhatWaits) {
  Start(1, "removalLimit: 0");
  EXPECT_THAT(Lockstep({"approve", kSet}).err, HasSubstr("nothing waits"));
  Label("Node", "node-0", "role", nullptr);
  AwaitSetReason("ApprovalRequired");
  const std::string token = StringAt(SetStatus(), "approval", "token");
  EXPECT_THAT(Lockstep({"status"}).Checked(), HasSubstr("lockstep approve agent " + token));
  EXPECT_THAT(Lockstep({"explain", kSet, "--node", "node-0"}).Checked(),
              HasSubstr("available: yes"));
  EXPECT_EQ(Lockstep({"approve", kSet, "stale"}).exit_code, 1);
  Lockstep({"approve", kSet, token}).Checked();
  Eventually("the pod is gone", [&] { return List("Pod").empty(); });
}

TEST_F(OnCall, EveryVerbHasHelpWithExamples) {
  for (const std::string verb : {"status", "explain", "rotate", "revoke", "approve"}) {
    EXPECT_THAT(Lockstep({verb, "--help"}).Checked(),
                AllOf(HasSubstr("Examples:\n  lockstep "), HasSubstr("--output")));
  }
}

}  // namespace
}  // namespace lockstep::e2e
