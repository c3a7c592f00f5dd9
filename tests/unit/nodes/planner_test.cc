#include <gmock/gmock.h>

#include "absl/strings/str_cat.h"
#include "services/nodes/plan_fleet.h"
#include "tests/support/status.h"
#include "tests/support/yaml.h"
#include "tests/unit/nodes/model.h"

namespace lockstep::nodes {
namespace {

using ::testing::HasSubstr;

int CountIf(const Model& model, const std::function<bool(const Machine&)>& holds) {
  return static_cast<int>(std::ranges::count_if(
      model.machines, [&](const auto& entry) { return holds(entry.second); }));
}

int Updated(const Model& model) {
  return CountIf(model, [&](const Machine& machine) { return model.IsUpdated(machine); });
}

int WithPods(const Model& model) {
  return CountIf(model, [](const Machine& machine) { return machine.pod.has_value(); });
}

void Unlabel(Model& model, int from, int to) {
  for (int i = from; i < to; ++i) {
    model.machines.at(absl::StrCat("n", i)).selected = false;
    model.Touch(absl::StrCat("n", i));
  }
}

int Serving(const Model& model) { return CountIf(model, &Machine::Serves); }

const std::string& Reason(const Model& model) { return model.last_plan.verdict().reason(); }

constexpr const char* kOneCanary = "rollout: {maxUnavailable: 3, canary: {nodes: 1, soak: 10m}}";

TEST(Planner, AChangeFromAnySourceWaitsForASoakOfItsOwn) {
  const auto relabel = [](Model& model, const char* label) {
    for (const auto& [node, machine] : model.machines) model.Edit(node).label = label;
  };
  const std::pair<const char*, std::function<void(Model&)>> sources[] = {
      {"spec", [](Model& model) { model.config = "v2"; }},
      {"Secret", [](Model& model) { model.secret = "s2"; }},
      {"rights", [](Model& model) { model.rights = "r2"; }},
      {"rights, back", [](Model& model) { model.rights = "r1"; }},
      {"rotation", [](Model& model) { model.rotate = "1"; }},
      {"label", [&](Model& model) { relabel(model, "gpu"); }},
      {"label, back", [&](Model& model) { relabel(model, ""); }}};
  Model model(6, 1, Yaml(kOneCanary));
  for (const auto& [source, change] : sources) {
    SCOPED_TRACE(source);
    model.Settle();
    change(model);
    model.Run();
    EXPECT_EQ(Updated(model), 1);
    EXPECT_THAT(model.last_plan.verdict().message(), HasSubstr("soak, until the canaries (n0)"));
    model.now += absl::Minutes(10);
    model.Run();
    EXPECT_EQ(Updated(model), 6);
  }
}

TEST(Planner, EachScheduledRotationSoaksAndPassesASickNode) {
  Model model(5, 1, Yaml("rollout: {canary: {nodes: 1, soak: 10m}}"));
  model.machines.at("n0").sick = true;
  model.spec["amqpUser"]["rotation"]["every"] = "720h";
  model.Settle();
  for (int serial = 1; serial <= 2; ++serial) {
    const auto rotated = [&](const Machine& machine) {
      return machine.Serves() && machine.user->serial == serial;
    };
    model.now += absl::Hours(720);
    model.Run();
    EXPECT_EQ(CountIf(model, rotated), 1);
    model.Settle();
    EXPECT_EQ(CountIf(model, rotated), 4);
  }
}

TEST(Planner, NodesThatAreLabelledOneByOneShareASoakButAnOldOneVouchesForNothing) {
  Model model(6, 1, Yaml(kOneCanary));
  model.Settle();
  const auto labelled = [](const Machine& machine) { return machine.pod->content.label == "gpu"; };
  model.Edit("n0").label = "gpu";
  model.Settle();
  for (const char* node : {"n1", "n2", "n3"}) {
    model.Edit(node).label = "gpu";
    model.Run();
    model.now += absl::Minutes(1);
  }
  EXPECT_EQ(CountIf(model, labelled), 2);
  model.Settle();
  EXPECT_EQ(CountIf(model, labelled), 4);
}

TEST(Planner, TheEndOfASoakThatNobodyWaitsForWritesNothing) {
  Model model(2, 1, Yaml(kOneCanary));
  model.Settle();
  model.Edit("n0").label = "gpu";
  model.Run();
  const std::string record = model.last_plan.record().SerializeAsString();
  model.Settle();
  EXPECT_EQ(model.last_plan.record().SerializeAsString(), record);
}

TEST(Planner, ARevertMendsWhatTheRolloutBrokeEvenDuringAPause) {
  Model model(4, 1, Yaml("rollout: {maxUnavailable: 2, canary: {nodes: 2, soak: 10m}}"));
  model.Run();
  model.config = "bad";
  model.Run();
  ASSERT_EQ(Serving(model), 2);
  model.spec["rollout"]["paused"] = true;
  model.config = "v1";
  model.Run();
  EXPECT_EQ(Updated(model), 4);
}

TEST(Planner, AFixReachesEveryCrashingPodWithoutASoak) {
  Model model(6, 1, Yaml(kOneCanary));
  model.config = "bad";
  model.Settle();
  model.config = "v2";
  model.Run();
  EXPECT_EQ(Updated(model), 6);
}

TEST(Planner, ANodeThatRebootsDuringASoakIsNotMendedWithTheChange) {
  Model model(3, 1, Yaml(kOneCanary));
  model.Settle();
  model.config = "v2";
  model.Run();
  model.Edit("n2").SetDown(true, model.now);
  model.Run();
  model.now += absl::Minutes(5);
  model.Edit("n2").SetDown(false, model.now);
  for (int round = 0; round < 5; ++round) model.Reconcile();
  model.Run();
  EXPECT_EQ(Updated(model), 1);
}

TEST(Planner, APauseHoldsASickNodeToo) {
  Model model(2, 1, Yaml("rollout: {paused: true}"));
  model.machines.at("n0").sick = true;
  model.Settle();
  model.config = "v2";
  model.Settle();
  EXPECT_EQ(model.restarts, 0);
}

TEST(Planner, UnderOnDeleteALostPodIsATurnUnlessTheSpecIsBroken) {
  Model model(2, 1, Yaml("rollout: {strategy: OnDelete}"));
  model.Settle();
  model.config = "v2";
  model.Edit("n0").pod.reset();
  model.Settle();
  model.source_missing = true;
  model.Edit("n1").pod.reset();
  model.Settle();
  EXPECT_EQ(model.machines.at("n0").pod.value().content.config, "v2");
  EXPECT_EQ(model.machines.at("n1").pod.value().content.config, "v1");
}

TEST(Planner, TheRestWaitUntilTheCanariesHaveSoaked) {
  Model model(8, 1, Yaml("rollout: {maxUnavailable: 4, canary: {nodes: 2, soak: 10m}}"));
  model.Settle();
  model.config = "v2";
  model.Run();
  model.now += absl::Minutes(10) - absl::Seconds(1);
  model.Run();
  EXPECT_EQ(Updated(model), 2);
  EXPECT_EQ(Reason(model), "CanarySoaking");
  model.now += absl::Seconds(1);
  model.Run();
  EXPECT_EQ(Updated(model), 8);
}

TEST(Planner, TheSoakIsNotBlamedWhileCanariesWaitForTheBudget) {
  Model model(4, 1, Yaml("rollout: {maxUnavailable: 1, canary: {nodes: 5, soak: 10m}}"));
  model.Settle();
  model.config = "v2";
  for (int round = 0; round < 80; ++round) {
    model.Reconcile();
    ASSERT_NE(Reason(model), "CanarySoaking");
    for (auto& [node, machine] : model.machines) model.Progress(machine);
  }
  EXPECT_EQ(Updated(model), 4);
}

TEST(Planner, BadChangeAfterBadChangeTakesDownNoFurtherNode) {
  Model model(9, 1, Yaml("rollout: {maxUnavailable: 5, canary: {nodes: 2}}"));
  model.Settle();
  for (const char* config : {"bad1", "bad2", "bad3"}) {
    model.config = config;
    model.Settle();
    EXPECT_EQ(model.last_plan.counts().available(), 7);
    EXPECT_EQ(Reason(model), "RolloutHalted");
  }
}

TEST(Planner, TheDefaultRemovalLimitIsUnderHalfOfAnyFleetButLetsOneNodeGo) {
  const std::pair<int, int> limits[] = {{2, 1}, {4, 1}, {8, 3}, {12, 5}, {30, 10}, {80, 20}};
  for (const auto& [fleet, limit] : limits) {
    Model model(fleet, 1, Json::object());
    model.Settle();
    Unlabel(model, 0, limit + 1);
    model.Settle();
    EXPECT_EQ(WithPods(model), fleet);
    EXPECT_EQ(model.last_plan.awaiting_approval_size(), limit + 1);

    model.machines.at("n0").selected = true;
    model.Touch("n0");
    model.Settle();
    EXPECT_EQ(WithPods(model), fleet - limit);
  }
}

TEST(Planner, ARemovalStopsCountingAfterAnHour) {
  Model model(4, 1, Yaml("removalLimit: 1"));
  model.Settle();
  Unlabel(model, 0, 1);
  model.Reconcile();
  Unlabel(model, 1, 2);
  model.now += absl::Minutes(59);
  for (int round = 0; round < 5; ++round) model.Reconcile();
  EXPECT_EQ(Reason(model), "ApprovalRequired");
  model.Settle();
  EXPECT_EQ(WithPods(model), 2);
}

TEST(Planner, WhatIsSentForAFleetDoesNotGrowWithIt) {
  Model model(400, 1, Json::object());
  model.Settle();
  EXPECT_EQ(model.last_request_reports, 0);
  EXPECT_EQ(model.last_plan.counts().available(), 400);
  model.config = "v2";
  model.Reconcile();
  EXPECT_EQ(model.last_request_reports, preview::NodePlanCache::kOffered);
  EXPECT_EQ(model.last_plan.counts().desired(), 400);
}

TEST(Planner, RefusesTalliesThatCannotBeAddedUp) {
  for (const int count : {-1, std::numeric_limits<int>::max()}) {
    v1::PlanFleetRequest request;
    request.mutable_set()->set_spec("{}");
    request.add_tallies()->set_current(3);
    request.add_tallies()->set_outdated(count);
    EXPECT_THAT(PlanFleet(request),
                StatusIs(absl::StatusCode::kInvalidArgument, HasSubstr("tallies")));
  }
}

TEST(Planner, NamesAMalformedSetting) {
  for (const char* spec : {"rollout: {maxUnavailable: 0}", "rollout: {maxUnavailable: 101%}",
                           "rollout: {maxUnavailable: many}"}) {
    v1::PlanFleetRequest request;
    request.mutable_set()->set_spec(DumpJson(Yaml(spec)));
    EXPECT_THAT(PlanFleet(request),
                StatusIs(absl::StatusCode::kInvalidArgument, HasSubstr("maxUnavailable")));
  }
}

}  // namespace
}  // namespace lockstep::nodes
