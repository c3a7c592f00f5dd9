// `lockstep apply --wait`.
#include "absl/strings/match.h"
#include "tests/e2e/apply_fixture/fixture.h"

namespace lockstep::e2e {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

using WaitTest = CliTest;

TEST_F(WaitTest, SaysWhatItWaitsForAndEndsWhenAllIsReady) {
  Child waiting(
      {"lockstep", "apply", "-f", "-", "--wait", "-o", "json", "--kubeconfig", kubeconfig()},
      {.input = AsText({ConfigMap("1"), Workload("Deployment"), Job("job:1")})});
  Eventually("it names the Deployment", [&] {
    return absl::StrContains(waiting.Peek().err, "Deployment/web (0 of 1 pods are available)");
  });
  AddNode("a");
  const Applied applied(waiting.Wait());
  EXPECT_EQ(applied.output.exit_code, 0) << applied.output;
  EXPECT_OUTCOMES(applied, "created created created");
  for (const Json& object : applied.report["objects"]) EXPECT_EQ(object["ready"], true);
  EXPECT_EQ(IntAt(Get("Deployment", "web"), "status", "availableReplicas"), 1);
}

TEST_F(WaitTest, TimesOutWithTheCauseAndStillReportsTheChange) {
  const Applied late = Put({Workload("Deployment")}, {"--wait", "--timeout", "200ms"});
  EXPECT_EQ(late.output.exit_code, 1);
  EXPECT_OUTCOMES(late, "created");
  EXPECT_EQ(late.object()["reason"], "NotReady");
  EXPECT_THAT(late.message(), HasSubstr("timed out after 200ms"));
}

// The default timeout is longer than the harness's patience.
TEST_F(WaitTest, FailsEarlyOnAFailedJobOrAStalledRollout) {
  AddNode("a");
  const Json crashing = Workload("Deployment", "web", "web:sandbox-crash");
  const Applied job = Put({crashing, Job("sandbox-fail")}, {"--wait"});
  EXPECT_EQ(job.output.exit_code, 1);
  EXPECT_EQ(job.object(1)["reason"], "Unhealthy");
  EXPECT_THAT(job.message(1), HasSubstr("backoff limit"));

  const Applied stalled = Put({With(crashing, "spec: {progressDeadlineSeconds: 1}")}, {"--wait"});
  EXPECT_THAT(stalled.message(), AllOf(HasSubstr("not ready"), HasSubstr("timed out progressing")));
}

TEST_F(WaitTest, KnowsHowAJobEndedThatItsTtlRemovedBeforeItWasRead) {
  AddNode("a");
  for (const bool fails : {false, true}) {
    const auto created = std::make_shared<std::atomic<bool>>(false);
    proxy().Intercept([this, created](const ProxiedRequest& request) {
      if (request.method == "GET" && *created) AwaitGone("Job", "job");
      if (IsCreation(request)) *created = true;
      return Fault();
    });
    const Json job =
        With(Job(fails ? "sandbox-fail" : "job:1"), "spec: {ttlSecondsAfterFinished: 0}");
    Args flags = ViaProxy();
    flags.insert(flags.end(), {"--wait", "--set", "migration"});
    // The second run has only the set's record to go by.
    for (const char* outcome : {"created", "unchanged"}) {
      const Applied applied = Put({job}, flags);
      EXPECT_OUTCOMES(applied, outcome);
      EXPECT_EQ(applied.object()["ready"], !fails) << applied.output;
      EXPECT_EQ(absl::StrContains(applied.message(), "it failed"), fails) << applied.output;
    }
  }
}

}  // namespace
}  // namespace lockstep::e2e
