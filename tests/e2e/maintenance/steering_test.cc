// Holds, windows, and `lockstep rollout`.

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "lib/base/time.h"
#include "tests/e2e/daemonset_fixture/fixture.h"

namespace lockstep::e2e {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;

class Steering : public DaemonSetTest {
 protected:
  Output Rollout(const std::string& verb, Args more = {}) {
    more.insert(more.begin(), {"rollout", verb, kSet});
    return Lockstep(more);
  }
  std::string AwaitRollout() { return Rollout("status", {"--timeout=2m"}).Checked(); }
};

TEST_F(Steering, AHeldNodeGetsNoChangeKeepsItsPodAndCanStillBeRevoked) {
  Start(2);
  EXPECT_EQ(Lockstep({"hold", kSet, "--node", "nod-0"}).exit_code, 1);
  EXPECT_THAT(Lockstep({"hold", kSet, "--node", "node-0"}).Checked(), HasSubstr("in Git"));
  const StringMap before = PodUids();
  Change("values: {workers: 8}");
  AwaitRollout();
  Label("Node", "node-0", "role", nullptr);
  ExpectQuiet();
  EXPECT_THAT(Restarted(before), ElementsAre("node-1"));
  EXPECT_THAT(Lockstep({"status", kSet}).Checked(), ContainsRegex("node-0 .* Ready,Held"));
  EXPECT_THAT(Rollout("restart", {"--node", "node-0"}).Checked(), HasSubstr("hold is lifted"));
  const StringMap before_restart = PodUids();
  Rollout("restart", {"--node", "node-1"}).Checked();
  AwaitRollout();
  EXPECT_THAT(Restarted(before_restart), ElementsAre("node-1"));
  LosePod("node-0");
  AwaitConfig({"node-0"}, "workers = 4");

  Label("Node", "node-0", "role", "compute");
  Lockstep({"hold", kSet, "--node", "node-0", "--undo"}).Checked();
  AwaitConfig({"node-0"}, "workers = 8");
  Change("{heldNodes: [node-0], revokedNodes: [node-0]}");
  Eventually("its user is gone", [&] { return !broker().Users().contains("u-node-0"); });
}

TEST_F(Steering, TheTableMarksANodeThatIsLeaving) {
  Start(2, Drain("sandbox-hang"));
  Label("Node", "node-1", "role", nullptr);
  AwaitSetReason("Removing");
  EXPECT_THAT(Lockstep({"status", kSet}).Checked(), ContainsRegex("node-1 .* Ready,Leaving"));
}

TEST_F(Steering, TurnsWaitForAWindowButMendingAndRevocationDoNot) {
  absl::TimeZone zone;
  ASSERT_TRUE(absl::LoadTimeZone("Asia/Kolkata", &zone));
  const absl::Time opens = absl::FromCivil(absl::ToCivilMinute(absl::Now(), zone) + 180, zone);
  const auto window = [&](absl::Time from) {
    return absl::StrCat("rollout: {windows: [{timeZone: Asia/Kolkata, from: '",
                        absl::FormatTime("%H:%M", from, zone), "', to: '",
                        absl::FormatTime("%H:%M", from + absl::Hours(2), zone), "'}]}\n");
  };
  Start(3, window(opens));
  Change("overrides: [{nodeNames: [late], values: {workers: sandbox-crash}}]");
  AddNode("late", kCompute);
  AwaitProblem("late", "PodFailing");
  const StringMap before = PodUids();

  Change("{overrides: null, values: {workers: 8}, revokedNodes: [node-2]}");
  AwaitConfig({"late"}, "workers = 8");
  Eventually("the revoked user is gone", [&] { return !broker().Users().contains("u-node-2"); });
  EXPECT_THAT(AwaitSetReason("OutsideWindow"), HasSubstr(FormatTimestamp(opens)));
  EXPECT_EQ(SetStatus()["nextWindow"], FormatTimestamp(opens));
  EXPECT_THAT(Restarted(before), ElementsAre("late", "node-2"));

  Change(window(opens - absl::Hours(4)));
  AwaitConfig({"node-0", "node-1"}, "workers = 8");
  Change("rollout: {windows: [{from: '1:00', to: '2:00', timeZone: Mars/Olympus}]}");
  EXPECT_THAT(AwaitSetReason("InvalidSpec"), HasSubstr("Mars/Olympus"));
}

TEST_F(Steering, HistorySaysWhatChangedAndUndoGoesBack) {
  const auto set_password = [&](std::string_view password) {
    Apply(absl::StrCat(
        "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {p: ", password, "}}"));
  };
  set_password("marker-one");
  Start(2, R"(
valuesFrom: [{name: db, secretRef: {name: db}}]
configs: [{name: conf, files: {agent.conf: "{{ values.workers }} {{ values.db.p }}"}}]
)");
  EXPECT_THAT(Rollout("undo").err, HasSubstr("no earlier revision"));
  Change("values: {workers: 8}");
  EXPECT_THAT(AwaitRollout(), AllOf(HasSubstr("Ready"), Not(HasSubstr("Starting"))));
  set_password("marker-two");
  AwaitConfig({"node-0", "node-1"}, "8 marker-two");
  AwaitRollout();
  EXPECT_THAT(Rollout("undo").err,
              AllOf(HasSubstr("holds no value of a Secret"), HasSubstr("--to-revision=1")));
  Lockstep({"rotate", kSet}).Checked();
  AwaitRollout();
  EXPECT_THAT(Rollout("history").Checked(),
              ContainsRegex("2 .* spec.values.workers\n3 .* Secret/db\n4 .* rotation\n"));
  EXPECT_THAT(DumpJson(List("ControllerRevision")), Not(HasSubstr("marker")));
  EXPECT_THAT(Events("RolloutStarted"),
              ElementsAre("Updating 2 of 2 nodes for spec.values.workers",
                          "Updating 2 of 2 nodes for Secret/db", HasSubstr("rotation")));
  Eventually("each has ended", [&] { return Events("RolloutFinished").size() == 3; });

  Change("{values: {workers: sandbox-crash}, heldNodes: [nowhere]}");
  const Output halted = Rollout("status");
  EXPECT_EQ(halted.exit_code, 1);
  EXPECT_THAT(halted.err, HasSubstr("RolloutHalted"));
  EXPECT_THAT(Rollout("undo").Checked(), AllOf(HasSubstr("revision 4"), HasSubstr("in Git")));
  Eventually("the halt ends", [&] { return Rollout("status").exit_code == 0; });
  Rollout("undo", {"--to-revision=1"}).Checked();
  AwaitConfig({"node-0", "node-1"}, "4 marker-two");
  EXPECT_EQ(Get(kSetKind, kSet)["spec"]["heldNodes"], Json::array({"nowhere"}));

  Change("revisionHistoryLimit: 1");
  Eventually("older revisions go", [&] { return List("ControllerRevision").size() == 2; });
}

TEST_F(Steering, ARestartTakesTurnsAndWaitsOutAPause) {
  Start(3);
  AvailabilityWatch watch(kubeconfig(), ns());
  const StringMap original = PodUids();
  Rollout("restart", {"--node", "node-1"}).Checked();
  AwaitRollout();
  EXPECT_THAT(Restarted(original), ElementsAre("node-1"));
  EXPECT_THAT(Rollout("restart", {"--node", "nowhere"}).err, HasSubstr("no pod on node nowhere"));

  const StringMap before = PodUids();
  Rollout("pause").Checked();
  Rollout("restart").Checked();
  AwaitSetReason("Paused");
  const Output late = Rollout("status", {"--timeout=1s"});
  EXPECT_EQ(late.exit_code, 1);
  EXPECT_THAT(late.err, HasSubstr("has not ended after 1s"));
  EXPECT_THAT(Restarted(before), IsEmpty());
  Rollout("resume").Checked();
  AwaitRollout();
  EXPECT_THAT(Restarted(before), SizeIs(3));
  EXPECT_EQ(watch.MostUnavailable(), 1);
  EXPECT_THAT(Events("RolloutStarted"), testing::Each(testing::EndsWith("nodes for restart")));
  ExpectQuiet();
}

}  // namespace
}  // namespace lockstep::e2e
