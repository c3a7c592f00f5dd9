#include "tests/unit/nodes/model.h"

#include <gtest/gtest.h>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "lib/base/time.h"
#include "lib/rpc/convert.h"
#include "services/nodes/plan_fleet.h"
#include "services/nodes/plan_node.h"

namespace lockstep::nodes {
namespace {

constexpr const char* kOverride = "overrides[0]";

int CanariesOf(const Json& spec) {
  return static_cast<int>(IntAt(spec, "rollout", "canary", "nodes").value_or(0));
}

std::vector<std::string> ChangesIn(const Content& content) {
  std::vector<std::string> changes = {"config=" + content.config, "secret=" + content.secret};
  if (!content.label.empty()) changes.push_back("label=" + content.label);
  return changes;
}

std::vector<std::string> ChangesIn(const ModelUser& user) {
  return {"username=" + user.username, "rights=" + user.rights, "rotate=" + user.set_rotate};
}

std::vector<std::string> NewIn(std::vector<std::string> after,
                               const std::vector<std::string>& before) {
  std::erase_if(after, [&](const auto& change) { return std::ranges::count(before, change) > 0; });
  return after;
}

}  // namespace

std::string Content::Hash() const {
  return credential.empty() ? ""
                            : absl::StrCat("/", config, "/", secret, "/", label, "/", credential);
}

void Machine::SetDown(bool down, absl::Time now) {
  if (down == down_since.has_value()) return;
  down_since = down ? std::optional(now) : std::nullopt;
  up_since = now;
  if (pod) pod->ready_since.reset();
}

Model::Model(int nodes, int racks, Json initial) : spec(std::move(initial)) {
  for (int i = 0; i < nodes; ++i) {
    const std::string name = absl::StrCat("n", i);
    machines[name] = {.name = name, .rack = absl::StrCat("r", i % racks)};
  }
}

Machine& Model::Edit(const std::string& node) {
  Touch(node);
  return machines.at(node);
}

Content Model::Wanted(const Machine& machine) const {
  return {config, secret, machine.label, machine.user ? machine.user->credential : ""};
}

bool Model::IsUpdated(const Machine& machine) const {
  return machine.Serves() && machine.pod->content.Hash() == Wanted(machine).Hash() &&
         machine.user->proven && machine.user->username == username &&
         machine.user->rights == rights && (rotate.empty() || machine.user->set_rotate == rotate);
}

// ---- The gateway's part ----

v1::SetState Model::SetState() const {
  v1::SetState set;
  set.set_spec(DumpJson(spec));
  set.set_revision(absl::StrCat(config, "/", secret, "/", username, "/", rights, "/", rotate));
  set.set_rotate(rotate);
  set.set_approve(approve);
  *set.mutable_now() = rpc::ToProto(now);
  return set;
}

absl::Status Model::SpecError() const {
  if (source_missing) return absl::NotFoundError("a source is missing");
  const bool malformed = StringAt(spec, "amqpUser", "rotation", "every") == "0s";
  return malformed ? absl::InvalidArgumentError("rotation.every") : absl::OkStatus();
}

void Model::ObserveChildren(const Machine& machine, v1::Instance& instance) const {
  if (machine.pod) {
    v1::PodState& pod = *instance.mutable_pod();
    pod.set_uid(machine.pod->uid);
    pod.set_hash(machine.pod->content.Hash());
    pod.set_revision(machine.pod->revision);
    pod.set_terminating(machine.pod->terminating);
    pod.set_trouble(machine.pod->crashing ? "CrashLoopBackOff" : "");
    *pod.mutable_create_time() = rpc::ToProto(machine.pod->created);
    if (machine.pod->ready_since)
      *pod.mutable_ready_time() = rpc::ToProto(*machine.pod->ready_since);
  }
  if (machine.saved) {
    const Content& content = machine.saved->content;
    v1::SavedPod& saved = *instance.mutable_saved_pod();
    saved.set_hash(content.Hash());
    saved.set_revision(machine.saved->revision);
    if (!content.label.empty()) (*saved.mutable_traits())[kOverride] = content.label;
    saved.set_credential_differs(content.credential != Wanted(machine).credential);
    *saved.mutable_update_time() = rpc::ToProto(machine.saved->updated);
    saved.set_restorable(machine.user && !machine.user->revoked);
  }
  if (machine.user) {
    v1::UserState& user = *instance.mutable_user();
    user.set_terminating(machine.user->terminating);
    user.set_revoked(machine.user->revoked);
    user.set_ready(machine.user->proven && !machine.user->terminating && !machine.user->revoked);
    user.set_set_rotate(machine.user->set_rotate);
    *user.mutable_issue_time() = rpc::ToProto(machine.user->issued);
    *user.mutable_update_time() = rpc::ToProto(machine.user->updated);
  }
  if (machine.drain) *instance.mutable_drain() = *machine.drain;
  instance.set_has_configs(!machine.configs.empty());
}

v1::Instance Model::Observe(const Machine& machine) const {
  v1::Instance instance = plans_.Recall(machine.name);
  ObserveChildren(machine, instance);
  v1::Fit& fit = *instance.mutable_fit();
  fit.set_revoked(machine.revoked);
  if (machine.exists) {
    fit.set_node_uid(machine.name);
    fit.set_may_keep(machine.selected && !machine.revoked);
    fit.set_may_start(machine.Counts());
    fit.set_domain(machine.rack);
    if (machine.down_since) *fit.mutable_down_time() = rpc::ToProto(*machine.down_since);
    if (!machine.down_since) *fit.mutable_up_time() = rpc::ToProto(machine.up_since);
    if (!machine.label.empty()) (*fit.mutable_traits())[kOverride] = machine.label;
  }
  if (!fit.may_keep()) return instance;
  v1::Successor& successor = *instance.mutable_successor();
  if (!SpecError().ok()) {
    *successor.mutable_error() = rpc::ToProto(SpecError());
    return instance;
  }
  const std::string hash = Wanted(machine).Hash();
  successor.set_wants_user(true);
  successor.set_user_differs(machine.user &&
                             (machine.user->username != username ||
                              machine.user->rights != rights || machine.user->revoked));
  successor.set_pod_hash(hash);
  successor.set_configs_missing(!hash.empty() && !machine.configs.contains(hash));
  return instance;
}

void Model::Reconcile() {
  if (std::string fingerprint = absl::StrCat(DumpJson(spec), SetState().revision(), source_missing);
      fingerprint != fingerprint_) {
    fingerprint_ = std::move(fingerprint);
    std::vector<std::string> all;
    all.reserve(machines.size());
    for (const auto& [node, machine] : machines) all.push_back(node);
    for (const std::string& node : plans_.StartOver(all)) Touch(node);
  }
  for (const std::string& node : plans_.Adopt(record_)) Touch(node);
  std::erase_if(timers_, [&](const auto& timer) {
    if (timer.second <= now) Touch(timer.first);
    return timer.second <= now;
  });
  // Once a rollout is over, a pod that it has left crashing is the next one's sick node.
  std::erase_if(disrupted_, [&](const Machine* each) {
    const bool left_behind = each->sick || !record_.has_rollout_start_time();
    return (each->Serves() && !each->drain) || !each->Counts() || left_behind;
  });
  if (CanariesOf(spec) > 0) {
    const auto soak = ParseDuration(StringAt(spec, "rollout", "canary", "soak"), {});
    canary_rule_.Observe(Holders(), CanariesOf(spec), soak.value(), now);
  }
  PlanDueNodes();
  PlanTurns();
}

absl::Time Model::RolloutStart() const {
  const bool has_begun = record_.rollout_revision() == SetState().revision();
  return has_begun ? rpc::FromProto(record_.rollout_start_time()) : now;
}

void Model::PlanDueNodes() {
  v1::PlanNodesRequest request;
  *request.mutable_set() = SetState();
  for (const std::string& node : std::exchange(due_, {})) {
    *request.add_instances() = Observe(machines.at(node));
  }
  const v1::PlanNodesResponse planned = PlanNodes(request).value_or(v1::PlanNodesResponse());
  for (const v1::Step& step : planned.steps()) {
    Machine& machine = machines.at(step.report().node());
    const bool down_before_change = machine.pod && !machine.Serves() &&
                                    machine.pod->created < machine.up_since &&
                                    machine.up_since <= RolloutStart();
    if (down_before_change || (machine.pod && machine.pod->crashing)) mending_.insert(&machine);
    if (!step.report().has_turn() && machine.Serves()) mending_.erase(&machine);
    Save(step, machine);
    for (const int action : step.actions()) Apply(step, static_cast<v1::Action>(action), machine);
    plans_.Record(step, {});
    if (step.has_recheck_time()) timers_[machine.name] = rpc::FromProto(step.recheck_time());
  }
}

void Model::PlanTurns() {
  v1::PlanFleetRequest request;
  *request.mutable_set() = SetState();
  *request.mutable_record() = record_;
  request.set_provisional(!due_.empty());
  if (!SpecError().ok()) *request.mutable_error() = rpc::ToProto(SpecError());
  plans_.Describe(CanariesOf(spec), request);
  last_request_reports = request.reports_size();
  const absl::StatusOr<v1::PlanFleetResponse> plan = PlanFleet(request);
  if (!plan.ok()) return;
  last_plan = *plan;
  if (plan->record().SerializeAsString() != record_.SerializeAsString()) ++changes_;
  record_ = plan->record();
  for (const std::string& node : plans_.Grant(plan->turns())) Touch(node);
}

void Model::Save(const v1::Step& step, Machine& machine) {
  if (!machine.saved) return;
  if (step.forget_pod()) {
    machine.saved.reset();
    Touch(machine.name);
  } else if (SpecError().ok() && machine.pod && machine.selected &&
             machine.pod->content.Hash() == Wanted(machine).Hash()) {
    machine.saved->revision = SetState().revision();
  }
}

void Model::RestartGateway() {
  plans_ = {};
  fingerprint_.clear();
  timers_.clear();
}

// ---- Actions, and the rules that they must keep ----

void Model::Apply(const v1::Step& step, v1::Action action, Machine& machine) {
  SCOPED_TRACE(absl::StrCat(machine.name, " ", v1::Action_Name(action)));
  switch (action) {
    case v1::ACTION_CREATE_USER:
      EXPECT_FALSE(machine.user);
      machine.user = {.username = username, .rights = rights, .set_rotate = rotate, .updated = now};
      break;
    case v1::ACTION_UPDATE_USER:
    case v1::ACTION_ROTATE_USER:
      UpdateUser(machine, action == v1::ACTION_ROTATE_USER);
      break;
    case v1::ACTION_REVOKE_USER:
      machine.user.value().revoked = true;
      break;
    case v1::ACTION_DELETE_USER:
      EXPECT_FALSE(machine.pod) << "a user must outlive its pod";
      machine.user.value().terminating = true;
      break;
    case v1::ACTION_CREATE_CONFIGS:
      machine.configs.insert(Wanted(machine).Hash());
      break;
    case v1::ACTION_DELETE_CONFIGS:
      EXPECT_FALSE(machine.pod || machine.user) << "configs go last";
      machine.configs.clear();
      machine.saved.reset();
      break;
    case v1::ACTION_CREATE_POD:
      EXPECT_TRUE(machine.Counts());
      EXPECT_TRUE(machine.user.value().proven) << "the login is not proven";
      CreatePod(machine, Wanted(machine), SetState().revision());
      break;
    case v1::ACTION_RESTORE_POD:
      ++restores;
      CreatePod(machine, machine.saved.value().content, machine.saved->revision);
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
  Touch(machine.name);
}

void Model::UpdateUser(Machine& machine, bool rotates) {
  ModelUser& user = machine.user.value();
  const std::vector<std::string> before = ChangesIn(user);
  const bool had_pod = machine.saved && !user.revoked;
  if (rotates) user.set_rotate = rotate;
  if (rotates || user.revoked) ++user.serial;
  user.username = username;
  user.rights = rights;
  user.updated = now;
  user.proven = user.revoked = false;
  if (had_pod) Receive(machine, NewIn(ChangesIn(user), before));
}

void Model::CreatePod(Machine& machine, const Content& content, const std::string& revision) {
  EXPECT_FALSE(machine.pod) << "two pods on one node";
  EXPECT_TRUE(machine.configs.contains(content.Hash()));
  machine.pod = {
      .uid = absl::StrCat(++uids_), .content = content, .revision = revision, .created = now};
  if (machine.saved && machine.saved->content.Hash() == content.Hash()) return;
  if (machine.saved) Receive(machine, NewIn(ChangesIn(content), ChangesIn(machine.saved->content)));
  machine.saved = {.content = content, .revision = revision, .updated = now};
}

void Model::DeletePod(Machine& machine) {
  if (spec.contains("drain") && !machine.revoked) {
    EXPECT_EQ(machine.drain.value().outcome(), v1::DrainState::OUTCOME_SUCCEEDED);
  }
  if (machine.selected && !machine.revoked) {
    ++restarts;
    const bool paused = BoolAt(spec, "rollout", "paused") == true;
    EXPECT_TRUE(!paused || mending_.contains(&machine)) << "a restart during a pause";
    EXPECT_FALSE(machine.down_since);
    if (!machine.user.value().terminating) {
      const std::string hash = Wanted(machine).Hash();
      EXPECT_NE(machine.pod.value().content.Hash(), hash) << "a restart for no change";
      EXPECT_TRUE(machine.configs.contains(hash)) << "the successor is not ready";
    }
    if (!machine.drain) Disrupt(machine);
  }
  machine.pod.value().terminating = true;
}

void Model::Disrupt(const Machine& victim) {
  const absl::Duration min_ready =
      absl::Seconds(IntAt(spec, "rollout", "minReadySeconds").value_or(0));
  if (!victim.Serves() || now < *victim.pod->ready_since + min_ready) return;
  disrupted_.insert(&victim);
  const auto in_rack = [&](const Machine* each) { return each->rack == victim.rack; };
  EXPECT_LE(std::ssize(disrupted_), IntAt(spec, "rollout", "maxUnavailable").value_or(1));
  if (const auto budget = IntAt(spec, "rollout", "perDomain", "maxUnavailable")) {
    EXPECT_LE(std::ranges::count_if(disrupted_, in_rack), *budget);
  }
}

void Model::Receive(const Machine& machine, const std::vector<std::string>& changes) {
  if (mending_.contains(&machine) || StringAt(spec, "rollout", "strategy") == "OnDelete") return;
  for (const std::string& change : changes) {
    EXPECT_NE(BoolAt(spec, "rollout", "paused"), true) << change << " spread during a pause";
    EXPECT_TRUE(CanariesOf(spec) == 0 ||
                canary_rule_.Allows(machine.name, change, CanariesOf(spec)))
        << change << " passed the canaries before its soak had ended";
  }
}

std::vector<CanaryRule::Node> Model::Holders() const {
  std::vector<CanaryRule::Node> nodes;
  for (const auto& [name, machine] : machines) {
    if (!machine.Counts() || !machine.saved || !machine.user) continue;
    CanaryRule::Node& node = nodes.emplace_back(CanaryRule::Node{.name = name});
    for (const auto& changes : {ChangesIn(machine.saved->content), ChangesIn(*machine.user)}) {
      node.changes.insert(changes.begin(), changes.end());
    }
    // A node that has been labelled out of a change is no longer trying it.
    if (const std::string& label = machine.saved->content.label; label != machine.label) {
      node.changes.erase("label=" + label);
    }
    if (machine.Serves()) node.ready_since = machine.pod->ready_since;
  }
  return nodes;
}

// ---- The cluster's part ----

void Model::Progress(Machine& machine) {
  const int before = changes_;
  if (machine.user && machine.user->terminating && !machine.pod) {
    machine.user.reset();
    machine.saved.reset();
    ++changes_;
  } else if (machine.user && !machine.user->proven) {
    ModelUser& user = *machine.user;
    const std::string credential = absl::StrCat(user.username, "-", user.serial);
    if (std::exchange(user.credential, credential) != credential) user.issued = now;
    user.proven = true;
    ++changes_;
  }
  if (machine.drain && machine.drain->outcome() == v1::DrainState::OUTCOME_RUNNING) {
    machine.drain->set_outcome(v1::DrainState::OUTCOME_SUCCEEDED);
    ++changes_;
  }
  if (machine.pod && machine.exists && !machine.down_since) {
    ModelPod& pod = *machine.pod;
    const bool crashes = machine.sick || absl::StrContains(pod.content.Hash(), "/bad");
    if (pod.terminating) {
      machine.pod.reset();
      ++changes_;
    } else if (crashes ? !pod.crashing : !pod.ready_since) {
      pod.crashing = crashes;
      pod.ready_since = crashes ? std::nullopt : std::optional(now);
      ++changes_;
    }
  }
  if (changes_ != before) Touch(machine.name);
}

bool Model::Round() {
  const int before = changes_;
  Reconcile();
  for (auto& [node, machine] : machines) Progress(machine);
  return changes_ != before || !due_.empty();
}

void Model::Run() {
  for (int rounds = 0; Round(); ++rounds) ASSERT_LT(rounds, 5'000) << "it never settles";
}

void Model::Settle() {
  for (int idle = 0, rounds = 0; idle < 6; ++rounds) {
    ASSERT_LT(rounds, 5'000) << "it never settles";
    idle = Round() ? 0 : idle + 1;
    now += idle > 0 ? absl::Minutes(12) : absl::Seconds(1);
  }
}

}  // namespace lockstep::nodes
