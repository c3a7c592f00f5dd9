#include <gmock/gmock.h>

#include <random>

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

// One random event. The policy stays, apart from pausing, so that its budgets can be checked.
void Disturb(Model& model, std::mt19937& random) {
  const std::string node = absl::StrCat("n", random() % model.machines.size());
  Machine& machine = model.machines.at(node);
  switch (random() % 60) {
    case 0:
      model.config = std::array{"v1", "v2", "v3", "bad1", "bad2"}[random() % 5];
      return;
    case 1:
      if (random() % 3 == 0) model.username = absl::StrCat("u", random() % 3);
      return;
    case 2:
      model.spec["rollout"]["paused"] = random() % 4 == 0;
      return;
    case 3:
      return model.RestartGateway();
    case 4:
      model.approve = model.last_plan.approval_token();
      return;
    case 5:
      machine.selected = random() % 3 != 0;
      break;
    case 6:
      machine.exists = random() % 4 != 0;
      break;
    case 7:
      machine.down_since = random() % 3 == 0 ? std::optional(model.now) : std::nullopt;
      if (machine.down_since && machine.pod) machine.pod->ready_since.reset();
      break;
    case 8:
      if (machine.pod) machine.pod->terminating = true;
      break;
    case 9:
      if (machine.user && random() % 4 == 0) machine.user->terminating = true;
      break;
    default:
      model.now += absl::Seconds(random() % 3);
      return random() % 3 == 0 ? model.Reconcile() : model.Progress(machine);
  }
  model.Touch(node);
}

TEST(PlannerProperty, RandomEventsBreakNoRuleAndEndInConvergence) {
  int restarts = 0;
  for (int seed = 1; seed <= 60 && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    std::mt19937 random(seed);
    Json spec = {
        {"removalLimit", random() % 4},
        {"rollout", {{"maxUnavailable", 1 + random() % 4}, {"minReadySeconds", random() % 3}}}};
    if (random() % 2 == 0) spec["rollout"]["perDomain"] = {{"maxUnavailable", 1 + random() % 2}};
    if (random() % 2 == 0) {
      spec["rollout"]["canary"] = {{"nodes", 1 + random() % 3}, {"soak", "5s"}};
    }
    if (random() % 2 == 0) {
      spec["drain"] = Yaml(
          "{before: [Update, Removal], timeout: 999h, jobTemplate: {spec: {template: {spec: "
          "{}}}}}");
    }
    Model model(10, 3, spec);
    model.Settle();
    for (int event = 0; event < 2500 && !HasFailure(); ++event) Disturb(model, random);

    model.config = "final";
    model.spec["rollout"]["paused"] = false;
    for (auto& [node, machine] : model.machines) machine.down_since.reset();
    model.Settle();
    model.approve = model.last_plan.approval_token();
    model.Settle();
    for (const auto& [node, machine] : model.machines) {
      if (machine.exists && machine.selected) {
        EXPECT_TRUE(model.IsUpdated(machine) && !machine.drain) << node;
      } else {
        EXPECT_FALSE(machine.pod || machine.user || machine.drain || !machine.configs.empty())
            << node;
      }
    }
    EXPECT_EQ(model.last_plan.verdict().state(), v1::Verdict::STATE_READY);
    restarts += model.restarts;
  }
  EXPECT_GT(restarts, 1000) << "the events must cause rollouts";
}

TEST(Planner, TheRestWaitUntilTheCanariesHaveSoaked) {
  Model model(8, 1, Yaml("rollout: {maxUnavailable: 4, canary: {nodes: 2, soak: 10m}}"));
  model.Settle();
  model.config = "v2";
  const auto run = [&] {
    for (int round = 0; round < 40; ++round) {
      model.Reconcile();
      for (auto& [node, machine] : model.machines) model.Progress(machine);
    }
  };
  run();
  model.now += absl::Minutes(10) - absl::Seconds(1);
  run();
  EXPECT_EQ(Updated(model), 2);
  EXPECT_EQ(model.last_plan.verdict().reason(), "CanarySoaking");
  model.now += absl::Seconds(1);
  run();
  EXPECT_EQ(Updated(model), 8);
}

TEST(Planner, TheSoakIsNotBlamedWhileCanariesWaitForTheBudget) {
  Model model(4, 1, Yaml("rollout: {maxUnavailable: 1, canary: {nodes: 5, soak: 10m}}"));
  model.Settle();
  model.config = "v2";
  for (int round = 0; round < 80; ++round) {
    model.Reconcile();
    ASSERT_NE(model.last_plan.verdict().reason(), "CanarySoaking");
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
    EXPECT_EQ(model.last_plan.verdict().reason(), "RolloutHalted");
  }
}

TEST(Planner, TheDefaultRemovalLimitIsAQuarterButAtLeastTen) {
  for (const auto& [fleet, limit] : {std::pair{12, 10}, std::pair{80, 20}}) {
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
  EXPECT_EQ(model.last_plan.verdict().reason(), "ApprovalRequired");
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
  EXPECT_EQ(model.last_request_reports, gateway::daemonset::Ledger::kOffered);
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
