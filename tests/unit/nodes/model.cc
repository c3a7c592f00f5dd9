#include "tests/unit/nodes/model.h"

#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "lib/rpc/convert.h"
#include "services/nodes/plan_fleet.h"
#include "services/nodes/plan_node.h"

namespace lockstep::nodes {
namespace {

bool Serves(const Machine& machine) {
  return machine.pod && machine.pod->ready_since && !machine.pod->terminating;
}

bool Counts(const Machine& machine) {
  return machine.exists && machine.selected && !machine.down_since;
}

}  // namespace

Model::Model(int nodes, int racks, Json initial) : spec(std::move(initial)) {
  for (int i = 0; i < nodes; ++i) {
    machines[absl::StrCat("n", i)].rack = absl::StrCat("r", i % racks);
  }
}

std::string Model::WantedHash(const Machine& machine) const {
  if (!machine.user || machine.user->credential.empty()) return "";
  return absl::StrCat(config, "/", machine.user->credential);
}

bool Model::IsUpdated(const Machine& machine) const {
  return Serves(machine) && machine.pod->hash == absl::StrCat(config, "/", username);
}

v1::SetState Model::SetState() const {
  v1::SetState set;
  set.set_spec(DumpJson(spec));
  set.set_revision(absl::StrCat(config, "/", username));
  set.set_approve(approve);
  *set.mutable_now() = rpc::ToProto(now);
  return set;
}

v1::Instance Model::Observe(const std::string& node) const {
  const Machine& machine = machines.at(node);
  v1::Instance instance = ledger_.Recall(node);
  v1::Fit& fit = *instance.mutable_fit();
  if (machine.exists) {
    fit.set_node_uid(node);
    fit.set_may_keep(machine.selected);
    fit.set_may_start(Counts(machine));
    fit.set_domain(machine.rack);
    if (machine.down_since) *fit.mutable_down_time() = rpc::ToProto(*machine.down_since);
  }
  if (machine.pod) {
    v1::PodState& pod = *instance.mutable_pod();
    pod.set_uid(machine.pod->uid);
    pod.set_hash(machine.pod->hash);
    pod.set_revision(machine.pod->revision);
    pod.set_terminating(machine.pod->terminating);
    pod.set_trouble(machine.pod->crashing ? "CrashLoopBackOff" : "");
    *pod.mutable_create_time() = rpc::ToProto(machine.pod->created);
    if (machine.pod->ready_since) {
      *pod.mutable_ready_time() = rpc::ToProto(*machine.pod->ready_since);
    }
  }
  if (machine.user) {
    instance.mutable_user()->set_terminating(machine.user->terminating);
    instance.mutable_user()->set_ready(!machine.user->terminating &&
                                       machine.user->credential == machine.user->wanted);
  }
  if (machine.drain) *instance.mutable_drain() = *machine.drain;
  instance.set_has_configs(!machine.configs.empty());
  if (fit.may_keep()) {
    v1::Successor& successor = *instance.mutable_successor();
    successor.set_wants_user(true);
    successor.set_user_differs(machine.user && machine.user->wanted != username);
    successor.set_pod_hash(WantedHash(machine));
    successor.set_configs_missing(!WantedHash(machine).empty() &&
                                  !machine.configs.contains(WantedHash(machine)));
  }
  return instance;
}

void Model::Reconcile() {
  if (std::string fingerprint = absl::StrCat(DumpJson(spec), config, username);
      fingerprint != fingerprint_) {
    fingerprint_ = std::move(fingerprint);
    std::vector<std::string> all;
    all.reserve(machines.size());
    for (const auto& [node, machine] : machines) all.push_back(node);
    for (const std::string& node : ledger_.StartOver(all)) Touch(node);
  }
  for (const std::string& node : ledger_.Adopt(record_)) Touch(node);
  std::erase_if(timers_, [&](const auto& timer) {
    if (timer.second <= now) Touch(timer.first);
    return timer.second <= now;
  });
  std::erase_if(disrupted_, [](const Machine* each) {
    return (Serves(*each) && !each->drain) || !Counts(*each);
  });

  v1::PlanNodesRequest nodes;
  *nodes.mutable_set() = SetState();
  for (const std::string& node : std::exchange(due_, {})) *nodes.add_instances() = Observe(node);
  const v1::PlanNodesResponse planned = PlanNodes(nodes).value();
  for (const v1::Step& step : planned.steps()) {
    const std::string& node = step.report().node();
    for (const int action : step.actions()) {
      Apply(step, static_cast<v1::Action>(action), machines.at(node));
    }
    ledger_.Record(step, {});
    if (step.has_recheck_time()) timers_[node] = rpc::FromProto(step.recheck_time());
  }

  v1::PlanFleetRequest fleet;
  *fleet.mutable_set() = SetState();
  *fleet.mutable_record() = record_;
  fleet.set_provisional(!due_.empty());
  ledger_.Describe(IntAt(spec, "rollout", "canary", "nodes").value_or(0), fleet);
  last_request_reports = fleet.reports_size();
  last_plan = PlanFleet(fleet).value();
  record_ = last_plan.record();
  for (const std::string& node : ledger_.Grant(last_plan.turns())) Touch(node);
}

void Model::Apply(const v1::Step& step, v1::Action action, Machine& machine) {
  SCOPED_TRACE(absl::StrCat(step.report().node(), " ", v1::Action_Name(action)));
  const std::string hash = WantedHash(machine);
  switch (action) {
    case v1::ACTION_CREATE_USER:
      EXPECT_FALSE(machine.user);
      machine.user = {.wanted = username};
      break;
    case v1::ACTION_UPDATE_USER:
      machine.user.value().wanted = username;
      break;
    case v1::ACTION_DELETE_USER:
      EXPECT_FALSE(machine.pod) << "a user must outlive its pod";
      machine.user.value().terminating = true;
      break;
    case v1::ACTION_CREATE_CONFIGS:
      machine.configs.insert(hash);
      break;
    case v1::ACTION_DELETE_CONFIGS:
      EXPECT_FALSE(machine.pod || machine.user) << "configs go last";
      machine.configs.clear();
      break;
    case v1::ACTION_CREATE_POD:
      EXPECT_FALSE(machine.pod) << "two pods on one node";
      EXPECT_TRUE(machine.configs.contains(hash) && Counts(machine));
      EXPECT_EQ(machine.user.value().credential, username) << "the login is not proven";
      machine.pod = {.uid = absl::StrCat(++uids_),
                     .hash = hash,
                     .revision = SetState().revision(),
                     .created = now};
      break;
    case v1::ACTION_DELETE_POD:
      DeletePod(machine);
      break;
    case v1::ACTION_FORCE_DELETE_POD:
      EXPECT_FALSE(machine.exists);
      machine.pod.reset();
      break;
    case v1::ACTION_START_DRAIN:
      EXPECT_FALSE(machine.drain);
      if (machine.selected) Disrupt(machine);
      machine.drain.emplace().set_purpose(step.drain_purpose());
      machine.drain->set_outcome(v1::DrainState::OUTCOME_RUNNING);
      *machine.drain->mutable_create_time() = rpc::ToProto(now);
      break;
    case v1::ACTION_DELETE_DRAIN:
      machine.drain.reset();
      break;
    default:
      return;  // The rest change nothing here.
  }
  ++changes_;
  Touch(step.report().node());
}

void Model::DeletePod(Machine& machine) {
  if (spec.contains("drain")) {
    EXPECT_EQ(machine.drain.value().outcome(), v1::DrainState::OUTCOME_SUCCEEDED);
  }
  if (machine.selected) {
    ++restarts;
    EXPECT_NE(BoolAt(spec, "rollout", "paused"), true);
    EXPECT_FALSE(machine.down_since);
    if (!machine.user.value().terminating) {
      EXPECT_NE(machine.pod.value().hash, WantedHash(machine)) << "a restart for no change";
      EXPECT_TRUE(machine.configs.contains(WantedHash(machine))) << "the successor is not ready";
    }
    if (!machine.drain) Disrupt(machine);
  }
  machine.pod.value().terminating = true;
}

void Model::Disrupt(const Machine& victim) {
  const absl::Duration min_ready =
      absl::Seconds(IntAt(spec, "rollout", "minReadySeconds").value_or(0));
  if (!Serves(victim) || now < *victim.pod->ready_since + min_ready) return;
  disrupted_.insert(&victim);
  const auto in_rack = [&](const Machine* each) { return each->rack == victim.rack; };
  EXPECT_LE(std::ssize(disrupted_), IntAt(spec, "rollout", "maxUnavailable").value_or(1));
  if (const auto budget = IntAt(spec, "rollout", "perDomain", "maxUnavailable")) {
    EXPECT_LE(std::ranges::count_if(disrupted_, in_rack), *budget);
  }
}

void Model::Progress(Machine& machine) {
  const int before = changes_;
  if (machine.user && machine.user->terminating && !machine.pod) {
    machine.user.reset();
    ++changes_;
  } else if (machine.user && machine.user->credential != machine.user->wanted) {
    machine.user->credential = machine.user->wanted;
    ++changes_;
  }
  if (machine.drain && machine.drain->outcome() == v1::DrainState::OUTCOME_RUNNING) {
    machine.drain->set_outcome(v1::DrainState::OUTCOME_SUCCEEDED);
    ++changes_;
  }
  if (machine.pod && machine.exists && !machine.down_since && !Serves(machine) &&
      (!machine.pod->crashing || machine.pod->terminating)) {
    if (machine.pod->terminating) {
      machine.pod.reset();
    } else if (machine.pod->hash.starts_with("bad")) {
      machine.pod->crashing = true;
    } else {
      machine.pod->ready_since = now;
    }
    ++changes_;
  }
  if (changes_ == before) return;
  for (const auto& [node, each] : machines) {
    if (&each == &machine) Touch(node);
  }
}

void Model::Settle() {
  for (int idle = 0, rounds = 0; idle < 6; ++rounds) {
    ASSERT_LT(rounds, 20'000) << "it never settles";
    const int before = changes_;
    Reconcile();
    for (auto& [node, machine] : machines) Progress(machine);
    idle = changes_ == before && due_.empty() ? idle + 1 : 0;
    now += idle > 0 ? absl::Minutes(12) : absl::Seconds(1);
  }
}

void Model::RestartGateway() {
  ledger_ = {};
  fingerprint_.clear();
  timers_.clear();
}

}  // namespace lockstep::nodes
