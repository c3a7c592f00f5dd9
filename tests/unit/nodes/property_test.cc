// Random histories of one set. The model checks each action; these tests check where they lead.

#include <gmock/gmock.h>

#include <random>

#include "absl/strings/str_cat.h"
#include "tests/support/yaml.h"
#include "tests/unit/nodes/model.h"

namespace lockstep::nodes {
namespace {

constexpr int kSeeds = 60;
constexpr int kEvents = 1500;

class History {
 public:
  explicit History(int seed) : random_(seed), model_(10, 3, RandomSpec()) {}

  Model& Play() {
    model_.Settle();
    for (int event = 0; event < kEvents && !::testing::Test::HasFailure(); ++event) Disturb();
    return model_;
  }

 private:
  bool OneIn(unsigned odds) { return random_() % odds == 0; }
  std::string AnyNode() { return absl::StrCat("n", random_() % model_.machines.size()); }
  std::string NewValue() { return absl::StrCat(OneIn(4) ? "bad" : "good", ++values_); }

  Json RandomSpec() {
    Json spec = {
        {"removalLimit", random_() % 4},
        {"rollout", {{"maxUnavailable", 1 + random_() % 4}, {"minReadySeconds", random_() % 3}}}};
    if (OneIn(2)) spec["rollout"]["perDomain"] = {{"maxUnavailable", 1 + random_() % 2}};
    if (!OneIn(4)) spec["rollout"]["canary"] = {{"nodes", 1 + random_() % 3}, {"soak", "40s"}};
    if (OneIn(3)) {
      spec["drain"] = Yaml(
          "{before: [Update, Removal], timeout: 999h, jobTemplate: {spec: {template: {spec: "
          "{}}}}}");
    }
    return spec;
  }

  // The policy stays, apart from pausing, so that its budgets can be checked.
  void Disturb() {
    if (OneIn(50)) return Change();
    if (OneIn(50)) return Mishap(model_.Edit(AnyNode()));
    model_.now += absl::Milliseconds(1 + random_() % 2000);
    model_.Reconcile();
    for (auto& [node, machine] : model_.machines) {
      if (OneIn(2)) model_.Progress(machine);
    }
  }

  void Change() {
    switch (random_() % 12) {
      case 0:
        earlier_config_ = std::exchange(model_.config, NewValue());
        return;
      case 1:
        return std::swap(model_.config, earlier_config_);
      case 2:
        model_.secret = absl::StrCat("s", ++values_);
        return;
      case 3:
        model_.rights = absl::StrCat("r", ++values_);
        return;
      case 4:
        (OneIn(2) ? model_.rotate : model_.username) = absl::StrCat("t", ++values_);
        return;
      case 5:
      case 6:
        return Relabel(OneIn(3) ? "" : NewValue());
      case 7:
        model_.spec["rollout"]["paused"] = OneIn(3);
        return;
      case 8:
        return Break(OneIn(3));
      case 9:
        model_.approve = model_.last_plan.approval_token();
        return;
      default:
        return model_.RestartGateway();
    }
  }

  void Relabel(const std::string& label) {
    for (auto& [node, machine] : model_.machines) {
      if (OneIn(2) || machine.label.starts_with("bad")) model_.Edit(node).label = label;
    }
  }

  void Break(bool broken) {
    model_.source_missing = broken && OneIn(2);
    model_.spec.erase("amqpUser");
    if (broken && !model_.source_missing) model_.spec["amqpUser"]["rotation"]["every"] = "0s";
  }

  void Mishap(Machine& machine) {
    switch (random_() % 10) {
      case 0:
        machine.selected = !OneIn(3);
        return;
      case 1:
        machine.exists = !OneIn(4);
        return;
      case 2:
        return machine.SetDown(OneIn(4), model_.now);
      case 3:
        if (machine.user && OneIn(2)) machine.user->terminating = true;
        return;
      case 4:
        machine.sick = OneIn(3);
        return;
      case 5:
        machine.revoked = OneIn(4);
        return;
      default:
        if (machine.pod) machine.pod->terminating = true;
    }
  }

  std::mt19937 random_;
  Model model_;
  std::string earlier_config_ = "v1";
  int values_ = 1;
};

// Ends every fault of the nodes and the spec, but leaves any bad change in place.
void Recover(Model& model) {
  model.source_missing = false;
  model.spec.erase("amqpUser");
  model.spec["rollout"]["paused"] = false;
  for (auto& [node, machine] : model.machines) {
    model.Edit(node).SetDown(false, model.now);
    machine.sick = false;
  }
}

void Revert(Model& model) {
  model.config = "v1";
  for (const auto& [node, machine] : model.machines) model.Edit(node).label = "";
}

void ExpectConvergence(Model& model) {
  model.Settle();
  model.approve = model.last_plan.approval_token();
  model.Settle();
  for (const auto& [node, machine] : model.machines) {
    if (!machine.Counts()) {
      EXPECT_FALSE(machine.pod || machine.saved || machine.user || machine.drain ||
                   !machine.configs.empty())
          << node << " keeps something";
    } else if (!machine.sick) {
      EXPECT_TRUE(model.IsUpdated(machine) && !machine.drain) << node << " is not updated";
    }
  }
}

void ExpectRevocationToComplete(Model& model) {
  model.Edit("n3").revoked = true;
  model.Run();
  const std::optional<ModelUser>& user = model.machines.at("n3").user;
  EXPECT_TRUE(!user || user->revoked) << "a revoked node keeps its user";
}

void ExpectLostPodsToReturn(Model& model) {
  model.Run();
  std::vector<const Machine*> bereft;
  for (auto& [node, machine] : model.machines) {
    if (!machine.Counts() || !machine.Serves() || machine.user->revoked) continue;
    model.Edit(node).pod.reset();
    bereft.push_back(&machine);
  }
  model.RestartGateway();
  model.Run();
  for (const Machine* machine : bereft) EXPECT_TRUE(machine->pod) << "a lost pod does not return";
}

void ExpectARevertToMendAtOnce(Model& model) {
  Recover(model);
  model.Settle();
  Revert(model);
  model.Run();
  for (const auto& [node, machine] : model.machines) {
    EXPECT_TRUE(!machine.Counts() || machine.Serves()) << node << " waits to be mended";
  }
  ExpectConvergence(model);
  EXPECT_EQ(model.last_plan.verdict().state(), v1::Verdict::STATE_READY);
}

void ExpectASickNodeToHaltNothing(Model& model) {
  for (const auto& [node, machine] : model.machines) {
    if (!machine.Counts()) continue;
    model.Edit(node).sick = true;
    break;
  }
  model.Settle();
  model.rotate = "final";
  ExpectConvergence(model);
}

TEST(PlannerProperty, RandomEventsBreakNoRuleAndEndInConvergence) {
  int restarts = 0;
  int restores = 0;
  for (int seed = 1; seed <= kSeeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    History history(seed);
    Model& model = history.Play();
    restores += model.restores;
    ExpectRevocationToComplete(model);
    ExpectLostPodsToReturn(model);
    ExpectARevertToMendAtOnce(model);
    ExpectASickNodeToHaltNothing(model);
    restarts += model.restarts;
  }
  EXPECT_GT(restarts, 1000) << "the events must cause rollouts";
  EXPECT_GT(restores, 100) << "the events must cost outdated nodes their pods";
}

}  // namespace
}  // namespace lockstep::nodes
