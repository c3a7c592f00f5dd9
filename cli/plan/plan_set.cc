#include "cli/plan/plan_set.h"

#include <algorithm>
#include <span>
#include <thread>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "cli/plan/prove.h"
#include "cli/plan/show.h"
#include "lib/base/parallel.h"
#include "lib/preview/observe.h"
#include "lib/rpc/convert.h"
#include "services/nodes/budget.h"

namespace lockstep::cli {
namespace {

using nodes::v1::Report;
using Names = std::span<const std::string>;

// Each holds four renderings of its nodes, so this bounds the memory.
constexpr size_t kMostBatchesAtOnce = 8;

void MarkAsUpdated(Report& node, absl::Time now) {
  Report updated;
  updated.set_node(node.node());
  updated.set_domain(node.domain());
  updated.set_phase(Report::PHASE_CURRENT);
  updated.set_updated(true);
  updated.set_available(true);
  *updated.mutable_ready_time() = *updated.mutable_update_time() = rpc::ToProto(now);
  node = std::move(updated);
}

// The waves for the nodes that are still outdated, once only the budget limits them.
int CountWaves(const nodes::Policy& policy, const nodes::v1::PlanFleetRequest& request) {
  const nodes::Census census(request);
  std::vector<const Report*> waiting = census.members;
  std::erase_if(waiting,
                [](const Report* node) { return node->phase() != Report::PHASE_OUTDATED; });
  for (int waves = 0;; ++waves) {
    nodes::Budget budget(policy, census);
    const auto takes_turn = [&](const Report* node) {
      if (!budget.Allows(*node)) return false;
      budget.Spend(*node);
      return true;
    };
    if (std::erase_if(waiting, takes_turn) == 0) return waves;
  }
}

// Has PlanFleet grant turns until it chooses no further canary. `reports` are sorted by node.
absl::StatusOr<RolloutPlan> PlanRollout(const SetView& set_view, std::vector<Report> reports,
                                        absl::Time now) {
  preview::Inputs inputs = set_view.inputs();
  const nodes::Policy policy = nodes::Policy::Of(inputs.set->spec);
  RolloutPlan rollout{.soak = policy.soak, .paused = policy.paused, .on_delete = policy.on_delete};
  if (!policy.error.ok()) return rollout;
  if (const absl::Time open = policy.windows.NextOpenTime(now); open != now) {
    rollout.next_window = open;
  }
  // A pause or a closed window only puts the waves off.
  const auto running = std::make_shared<view::ConfiguredDaemonSet>(*inputs.set);
  if (auto& settings = running->spec.rollout) {
    settings->paused.reset();
    settings->windows = {};
  }
  inputs.set = running;

  nodes::v1::PlanFleetRequest request;
  *request.mutable_set() = inputs.SetStateAt(now);
  *request.mutable_record() = inputs.state.record;
  request.set_knows_cordons(true);
  for (Report& report : reports) *request.add_reports() = std::move(report);
  std::set<std::string> canaries;
  for (bool chose_more = true; chose_more;) {
    ASSIGN_OR_RETURN(const auto plan, set_view.deciders().plan_fleet(request));
    rollout.awaiting_approval = {plan.awaiting_approval().begin(), plan.awaiting_approval().end()};
    chose_more = false;
    for (const nodes::v1::Soak& soak : plan.record().soaks()) {
      for (const nodes::v1::Canary& canary : soak.canaries()) {
        if (!canary.node().empty()) chose_more |= canaries.insert(canary.node()).second;
      }
    }
    const std::set<std::string> turns(plan.turns().begin(), plan.turns().end());
    bool is_wave = false;
    for (Report& node : *request.mutable_reports()) {
      if (node.phase() != Report::PHASE_OUTDATED || !turns.contains(node.node())) continue;
      MarkAsUpdated(node, now);
      is_wave = true;
    }
    if (is_wave) ++rollout.waves;
    *request.mutable_record() = plan.record();
  }
  if (!policy.on_delete) rollout.waves += CountWaves(policy, request);
  if (rollout.waves > 0) rollout.canaries.assign(canaries.begin(), canaries.end());
  return rollout;
}

bool StartsNoTurns(const SetView& set_view) {
  const nodes::Policy policy = nodes::Policy::Of(set_view.inputs().set->spec);
  return policy.paused || policy.on_delete;
}

const std::string& PodHashOf(const Prediction& node) {
  return StringAt(node.assessment.successor.pod, "metadata", "annotations", preview::kPodHash);
}

// Whether there is a difference to show. A node that had nothing rendered shows all as new, unless
// it keeps its pod, as when the input mends a template.
bool HasDiff(const Prediction& before, const Prediction& after) {
  const preview::Successor& was = before.assessment.successor;
  const preview::Successor& will_be = after.assessment.successor;
  const bool keeps_pod =
      after.change == PodChange::kNone && !was.pod.is_null() && !will_be.pod.is_null();
  return (after.GetsNewPod() || keeps_pod) &&
         (PodHashOf(before) != PodHashOf(after) || ConfigsDiffer(was, will_be) ||
          was.users != will_be.users || was.resources != will_be.resources);
}

// One of the two views that a plan compares. Thread-safe.
struct Side {
  Side(const SetView& set_view, const Side* before)
      : view(set_view),
        prover(set_view),
        renderer(set_view, before == nullptr ? nullptr : &before->renderer) {}

  const SetView& view;
  PodProver prover;
  const MaskedRenderer renderer;
};

struct Batch {
  std::vector<Prediction> before;
  std::vector<Prediction> after;
  std::vector<NodeDiff> diffs;
};

class SetPlanner {
 public:
  SetPlanner(const SetView* before, const SetView& after)
      : before_(before == nullptr ? nullptr : std::make_unique<Side>(*before, nullptr)),
        after_(after, before_.get()),
        resumes_(before != nullptr && StartsNoTurns(*before) && !StartsNoTurns(after)),
        plan_{.key = after.inputs().set->key},
        saved_pods_(after.snapshot().SavedPodsOf(plan_.key)) {}

  absl::StatusOr<SetPlan> Run(Names nodes, absl::FunctionRef<void(size_t)> on_progress) && {
    const size_t size = after_.view.inputs().BatchSize();
    const size_t width =
        std::clamp<size_t>(std::thread::hardware_concurrency(), 1, kMostBatchesAtOnce);
    for (size_t done = 0; done < nodes.size(); on_progress(done)) {
      std::vector<Names> parts;
      for (; parts.size() < width && done < nodes.size(); done += parts.back().size()) {
        parts.push_back(nodes.subspan(done, std::min(size, nodes.size() - done)));
      }
      std::vector<absl::StatusOr<Batch>> batches(parts.size());
      ParallelFor(parts.size(), width, [&](size_t i) { batches[i] = Compare(parts[i]); });
      for (absl::StatusOr<Batch>& batch : batches) {
        RETURN_IF_ERROR(batch.status());
        for (size_t i = 0; i < batch->after.size(); ++i) Count(batch->before[i], batch->after[i]);
        for (NodeDiff& diff : batch->diffs) groups_.Add(std::move(diff));
      }
    }
    RETURN_IF_ERROR(AddErrorsOfSet());
    plan_.groups = std::move(groups_).Finish();
    plan_.missing_rights = after_.prover.missing_rights();
    ASSIGN_OR_RETURN(plan_.rollout, PlanRollout(after_.view, std::move(reports_), now_));
    return std::move(plan_);
  }

 private:
  absl::StatusOr<std::vector<Prediction>> PredictOn(Side& side, Names nodes) const {
    std::vector<preview::Children> children;
    for (const std::string& node : nodes) {
      const auto page = saved_pods_.find(node);
      children.push_back(
          preview::ChildrenOn(side.view.snapshot().caches(), side.view.inputs(), node,
                              page == saved_pods_.end() ? std::nullopt : page->second->Get(node)));
    }
    ASSIGN_OR_RETURN(std::vector<Prediction> predictions,
                     Predict(side.view, std::move(children), Purpose::kPlan, now_));
    for (Prediction& node : predictions) {
      if (!node.GetsNewPod() || node.assessment.successor.pod.is_null()) continue;
      const absl::Status proof = side.prover.Prove(node.assessment);
      if (!proof.ok()) node.Fail(proof);
    }
    return predictions;
  }

  // Thread-safe.
  absl::StatusOr<Batch> Compare(Names nodes) {
    Batch batch{.before = std::vector<Prediction>(nodes.size())};
    if (before_ != nullptr) {
      ASSIGN_OR_RETURN(batch.before, PredictOn(*before_, nodes));
    }
    ASSIGN_OR_RETURN(batch.after, PredictOn(after_, nodes));

    std::vector<ShownNode> were;
    std::vector<ShownNode> will_be;
    std::vector<size_t> with_other_configs;
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (!HasDiff(batch.before[i], batch.after[i])) continue;
      if (ConfigsDiffer(batch.before[i].assessment.successor,
                        batch.after[i].assessment.successor)) {
        with_other_configs.push_back(were.size());
      }
      were.push_back({batch.before[i]});
      will_be.push_back({batch.after[i]});
    }
    if (before_ != nullptr) RenderMasked(*before_, with_other_configs, were);
    RenderMasked(after_, with_other_configs, will_be);
    for (size_t i = 0; i < were.size(); ++i) {
      NodeDiff diff = DiffOf(were[i], will_be[i]);
      if (!diff.files.empty()) batch.diffs.push_back(std::move(diff));
    }
    return batch;
  }

  static void RenderMasked(const Side& side, std::vector<size_t> chosen,
                           std::vector<ShownNode>& nodes) {
    std::erase_if(
        chosen, [&](size_t i) { return nodes[i].prediction.assessment.successor.configs.empty(); });
    std::vector<const preview::Assessment*> assessments;
    assessments.reserve(chosen.size());
    for (const size_t i : chosen) assessments.push_back(&nodes[i].prediction.assessment);
    for (size_t n = 0; absl::StatusOr<ShownConfigs>& configs : side.renderer.Render(assessments)) {
      nodes[chosen[n++]].configs = std::move(configs);
    }
  }

  void Count(const Prediction& before, Prediction& after) {
    const std::string& node = after.assessment.children.node;
    const std::vector<std::string>& warnings = after.assessment.successor.warnings;
    plan_.warnings.insert(warnings.begin(), warnings.end());
    // What a pause has kept from happening is the doing of the input that ends it.
    const bool is_released = resumes_ && before.report.phase() == Report::PHASE_OUTDATED;
    const bool gets_other_pod = PodHashOf(before) != PodHashOf(after);
    const bool gets_other_users =
        before.assessment.successor.users != after.assessment.successor.users;
    const auto note = [&](NodeNames NodeChanges::* list, bool was_due, bool is_due, bool differs) {
      if (!is_due) return;
      const bool is_pending = was_due && !is_released;
      if (is_pending) (plan_.pending.*list).push_back(node);
      if (!is_pending || differs) (plan_.changes.*list).push_back(node);
    };
    for (const auto& [list, change] : {std::pair(&NodeChanges::added, PodChange::kAdded),
                                       std::pair(&NodeChanges::restarted, PodChange::kRestarted),
                                       std::pair(&NodeChanges::removed, PodChange::kRemoved)}) {
      note(list, before.change == change, after.change == change, gets_other_pod);
      if (before.change == change && after.change == PodChange::kNone) {
        plan_.cancelled.push_back(node);
      }
    }
    note(&NodeChanges::drained, before.drained, after.drained, gets_other_pod);
    note(&NodeChanges::users_issued, before.user_issued, after.user_issued, gets_other_users);
    note(&NodeChanges::users_changed, before.user_changed, after.user_changed, gets_other_users);
    note(&NodeChanges::users_retired, before.user_retired, after.user_retired, gets_other_users);
    if (after.change == PodChange::kSkipped && (before.change != after.change || gets_other_pod)) {
      plan_.skipped[after.waiting_for].push_back(node);
    }
    if (const auto& problem = after.assessment.step.report().problem();
        problem.reason() == "ControllerInTheWay" && plan_.takeover_step.empty()) {
      plan_.takeover_step = problem.message();
    }
    if (after.change == PodChange::kFailed) {
      plan_.failed.push_back(node);
      AddError(node, before.error, after.error);
      after.report.set_phase(Report::PHASE_BLOCKED);
    }

    const Report::Phase phase = after.report.phase();
    if (phase == Report::PHASE_ABSENT) return;
    if (phase != Report::PHASE_LEAVING && phase != Report::PHASE_DEPARTING) ++plan_.desired;
    // Nodes that need no turn are taken to be done before the first wave.
    if (phase == Report::PHASE_CURRENT && after.GetsNewPod()) MarkAsUpdated(after.report, now_);
    reports_.push_back(std::move(after.report));
  }

  // `node` is empty for the set as a whole. Each line of a message is an error of its own.
  void AddError(const std::string& node, const absl::Status& before, const absl::Status& after) {
    const std::set<std::string_view> old_lines = absl::StrSplit(before.message(), '\n');
    for (const std::string_view line : absl::StrSplit(after.message(), '\n', absl::SkipEmpty())) {
      const auto [known, is_first] =
          error_index_.try_emplace(absl::StrReplaceAll(line, {{node, ""}}), plan_.errors.size());
      if (is_first) plan_.errors.push_back({.message = std::string(line)});
      PlanError& error = plan_.errors[known->second];
      if (!node.empty()) error.nodes.push_back(node);
      error.is_old = error.is_old && old_lines.contains(line);
    }
  }

  absl::StatusOr<std::vector<absl::Status>> ErrorsOfSet(const SetView& set_view) const {
    const preview::Inputs& inputs = set_view.inputs();
    if (inputs.set->deleting) return std::vector<absl::Status>(2);
    ASSIGN_OR_RETURN(const preview::Assessments checked,
                     preview::Assess(set_view.deciders(), inputs, {}, {}, {}, now_));
    return std::vector{checked.spec_error, inputs.source_error};
  }

  absl::Status AddErrorsOfSet() {
    ASSIGN_OR_RETURN(const std::vector<absl::Status> after, ErrorsOfSet(after_.view));
    std::vector<absl::Status> before(after.size());
    if (before_ != nullptr) {
      ASSIGN_OR_RETURN(before, ErrorsOfSet(before_->view));
    }
    for (size_t i = 0; i < after.size(); ++i) AddError("", before[i], after[i]);
    return absl::OkStatus();
  }

  const absl::Time now_ = absl::Now();
  const std::unique_ptr<Side> before_;
  Side after_;
  const bool resumes_;
  SetPlan plan_;
  const std::map<std::string, const preview::SavedPodPage*> saved_pods_;
  Groups groups_;
  std::vector<Report> reports_;
  // From a message without its node's name, to its place in the plan's errors.
  std::map<std::string, size_t> error_index_;
};

}  // namespace

bool SetPlan::HasEffect() const {
  return !changes.empty() || !cancelled.empty() || !skipped.empty() || !groups.empty() ||
         !std::ranges::all_of(errors, &PlanError::is_old);
}

absl::StatusOr<SetPlan> PlanSet(const SetView* before, const SetView& after, const NodeNames& nodes,
                                absl::FunctionRef<void(size_t)> on_progress) {
  return SetPlanner(before, after).Run(nodes, on_progress);
}

}  // namespace lockstep::cli
