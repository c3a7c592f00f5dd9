// The parts of a ManifestSet's reconcile that need no server.

#include "gateway/manifestset/ask.h"
#include "gateway/manifestset/report.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "lib/apply/preview.h"
#include "lib/base/status.h"
#include "lib/kube/error.h"

namespace lockstep::gateway::manifestset {
namespace {

using apply::Outcome;
using apply::Result;
using naming::v1::DecideResponse;
using naming::v1::Progress;
using testing::HasSubstr;
using enum view::Health::State;

view::ManifestSet Set(std::string_view spec, std::string_view metadata = "{}") {
  Json object = {{"metadata", Json::parse(metadata)}, {"spec", Json::parse(spec)}};
  object["metadata"].update({{"name", "shop"}, {"namespace", "apps"}, {"uid", "u-1"}});
  return view::ManifestSet(object);
}

Result Object(const std::string& name, Outcome outcome = Outcome::kUnchanged,
              const kube::Resource& resource = kube::kConfigMaps) {
  Result object{.resource = resource, .key = {"apps", name}, .origin = "x:1", .outcome = outcome};
  object.decision.mutable_progress()->set_state(Progress::STATE_READY);
  return object;
}

Result Failed(const std::string& name, absl::Status why, std::string_view reason) {
  Result object = Object(name);
  object.Fail(WithReason(std::move(why), reason));
  return object;
}

Result Blocked(const std::string& name, std::string_view reason) {
  Result object = Object(name);
  object.Block(WithReason(absl::FailedPreconditionError("blocked"), reason));
  return object;
}

TEST(ManifestSetOptions, ObjectsStayOnlyWhenTheSpecOrTheDeletionSaysSo) {
  constexpr std::string_view kDeleting = R"({"deletionTimestamp": "2026-01-01T00:00:00Z"})";
  constexpr std::string_view kOrphaning =
      R"({"deletionTimestamp": "2026-01-01T00:00:00Z", "finalizers": ["orphan"]})";
  const auto retains = [](std::string_view spec, std::string_view metadata) {
    return OptionsOf(Set(spec, metadata), {}).policy.retain();
  };
  EXPECT_FALSE(retains("{}", "{}"));
  EXPECT_TRUE(retains(R"({"prune": false})", "{}"));
  EXPECT_FALSE(retains(R"({"deletionPolicy": "Retain"})", "{}"));
  EXPECT_FALSE(retains(R"({"prune": false})", kDeleting));
  EXPECT_TRUE(retains(R"({"deletionPolicy": "Retain"})", kDeleting));
  EXPECT_TRUE(retains("{}", kOrphaning));
}

TEST(ManifestSetOptions, TheGarbageCollectorGetsNoObjectThatIsToBeRetained) {
  EXPECT_THAT(OptionsOf(Set("{}"), {}).policy.owner_reference(), HasSubstr("u-1"));
  EXPECT_EQ(OptionsOf(Set(R"({"deletionPolicy": "Retain"})"), {}).policy.owner_reference(), "");
}

TEST(ManifestSetHealth, ACauseIsReportedBeforeItsEffectsAndARetryBeforeBoth) {
  apply::Report report{.objects = {Object("fine"), Blocked("effect", apply::kNeedsAnother),
                                   Blocked("cause", "ReplacementNeeded")}};
  view::Health health = HealthOf(report, {});
  EXPECT_EQ(health.state, kStalled);
  EXPECT_THAT(health.message, testing::StartsWith("ConfigMap/cause: "));
  EXPECT_THAT(health.message, testing::AllOf(HasSubstr("allowReplace"), HasSubstr("1 more")));

  report.objects.push_back(Failed("flaky", absl::UnavailableError("no answer"), "Error"));
  EXPECT_EQ(HealthOf(report, {}).state, kRetrying);
}

TEST(ManifestSetHealth, AContestedFieldStallsTheSetButHidesNoError) {
  apply::Report report{.objects = {Object("fine")}};
  EXPECT_EQ(HealthOf(report, {}).state, kReady);
  EXPECT_EQ(HealthOf(report, {"replicas"}).reason, "Contested");

  report.objects.push_back(Failed("denied", absl::PermissionDeniedError("no"), "Forbidden"));
  const view::Health health = HealthOf(report, {"replicas"});
  EXPECT_EQ(health.reason, "Forbidden");
  ASSERT_EQ(health.others.size(), 1);
  EXPECT_TRUE(health.others[0].status);
}

TEST(ManifestSetStatus, ALongListIsCutAfterTheObjectsThatAreNotReady) {
  apply::Report report;
  for (int i = 0; i < 150; ++i) report.objects.push_back(Object(absl::StrCat("fine-", i)));
  report.objects.push_back(Object("gone", Outcome::kPruned));
  report.objects.push_back(Blocked("last", "ReplacementNeeded"));
  const api::manifest_set::Status status = StatusOf(report, {});
  EXPECT_EQ(status.total, 151);
  EXPECT_EQ(status.ready, 150);
  ASSERT_EQ(status.objects.size(), 100);
  EXPECT_EQ(status.objects.begin()->name, "last");
}

TEST(ManifestSetStatus, ANoteLastsUntilItsObjectChangesAgain) {
  apply::Report report{.objects = {Object("web", Outcome::kReplaced)}};
  report.objects[0].decision.set_note("its selector changed");
  const api::manifest_set::Status noted = StatusOf(report, NotesOf(report, {}));
  EXPECT_EQ(NotesOf({.objects = {Object("web")}}, noted),
            (StringMap{{"ConfigMap/web", "its selector changed"}}));
  EXPECT_THAT(NotesOf({.objects = {Object("web", Outcome::kUpdated)}}, noted), testing::IsEmpty());
}

// Whether a dry run takes the server's refusal of a new object for a success.
bool IsExcused(const Result& prerequisite, absl::Status refusal, std::string_view reason = "") {
  const std::vector<apply::Step> steps = {{.result = prerequisite}};
  apply::Step step{.result = Failed("new", std::move(refusal), reason)};
  step.result.decision.set_action(DecideResponse::ACTION_CREATE);
  step.prepared.add_prerequisites(0);
  apply::ExcuseRefusal(steps, step);
  return step.result.ok();
}

TEST(DryRun, ARefusalIsExcusedOnlyIfAnEarlierWriteCouldEndIt) {
  const absl::Status missing = absl::NotFoundError("no such namespace");
  const absl::Status denied = absl::PermissionDeniedError("exceeded quota");
  const Result new_namespace = Object("apps", Outcome::kCreated, kube::kNamespaces);
  EXPECT_TRUE(IsExcused(new_namespace, missing));
  EXPECT_FALSE(IsExcused(Object("apps", Outcome::kUnchanged, kube::kNamespaces), missing));
  EXPECT_FALSE(IsExcused(new_namespace, absl::InvalidArgumentError("a misspelt field")));
  EXPECT_FALSE(IsExcused(new_namespace, denied, kube::kQuotaExceeded));
  EXPECT_TRUE(IsExcused(Object("q", Outcome::kUpdated, kube::kResourceQuotas), denied,
                        kube::kQuotaExceeded));
  EXPECT_FALSE(IsExcused(Object("q", Outcome::kCreated, kube::kResourceQuotas), denied,
                         kube::kQuotaExceeded));
}

}  // namespace
}  // namespace lockstep::gateway::manifestset
