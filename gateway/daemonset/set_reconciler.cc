#include "gateway/daemonset/set_reconciler.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "gateway/core/report.h"
#include "gateway/daemonset/disruption_budget.h"
#include "gateway/daemonset/report.h"
#include "gateway/daemonset/save.h"
#include "gateway/daemonset/state.h"
#include "lib/base/log.h"
#include "lib/base/marks.h"
#include "lib/base/parallel.h"
#include "lib/base/text.h"
#include "lib/preview/ask.h"
#include "lib/preview/observe.h"
#include "lib/rpc/batch.h"
#include "lib/rpc/convert.h"

namespace lockstep::gateway::daemonset {
namespace {

constexpr size_t kWritesAtOnce = 16;
// Progress is written no more often than this. A change of reason is written at once.
constexpr absl::Duration kProgressInterval = absl::Seconds(1);
// Old configs are collected no more often than this, since it takes a survey of the namespace.
constexpr absl::Duration kCollectionInterval = absl::Seconds(1);
constexpr absl::Duration kRetrySaving = absl::Seconds(5);
// The API server calls it invalid when an admission policy refuses an object, and a change of that
// policy brings no event.
constexpr absl::Duration kRetryRefusal = absl::Minutes(2);

template <typename Plan>
absl::Duration UntilRecheck(const Plan& plan) {
  return plan.has_recheck_time() ? rpc::FromProto(plan.recheck_time()) - absl::Now()
                                 : kUntilChanged;
}

// The error of the whole batch, or else that of a node whose configs did not fit the response.
absl::Status SizeError(const absl::StatusOr<preview::Assessments>& batch) {
  if (!batch.ok()) return batch.status();
  for (const preview::Assessment& node : batch->nodes) {
    if (rpc::IsTooLarge(node.successor.error)) return node.successor.error;
  }
  return absl::OkStatus();
}

bool Plans(const preview::Assessment& node, nodes::v1::Action action) {
  return std::ranges::count(node.step.actions(), action) > 0;
}

bool Reparents(const preview::Assessment& node) { return Plans(node, nodes::v1::ACTION_REPARENT); }

// Invalid or missing input is not, since its change brings an event.
bool IsWorthRetrying(const absl::Status& status) {
  return !status.ok() && !absl::IsInvalidArgument(status) &&
         !ReasonOf(status).ends_with("NotFound");
}

}  // namespace

absl::StatusOr<absl::Duration> SetReconciler::Reconcile(
    const std::shared_ptr<const view::ConfiguredDaemonSet>& set) {
  if (!set->deleting && !set->HasFinalizer()) {
    RETURN_IF_ERROR(AddFinalizer(observer_.sets, *set));
    return absl::ZeroDuration();
  }
  if (set->deleting && (!set->HasFinalizer() || set->IsOrphaning() || set->IsAbandoned())) {
    RETURN_IF_ERROR(Release(*set));
    return kUntilChanged;
  }
  const absl::StatusOr<absl::Duration> again = ReconcileOnce(set);
  if (!again.ok() && !absl::IsAborted(again.status()) && !absl::IsCancelled(again.status())) {
    // The last counts are better than none.
    Report(*set, set->status, view::Health::Of(again.status())).IgnoreError();
  }
  return again;
}

absl::StatusOr<absl::Duration> SetReconciler::ReconcileOnce(
    const std::shared_ptr<const view::ConfiguredDaemonSet>& set) {
  ASSIGN_OR_RETURN(const preview::Inputs inputs, ReadInputs(observer_, sources_, set, spare_key_));
  Runtime& runtime = observer_.runtime;
  CredentialClaims::Claim claim(runtime.credential_claims(),
                                "ConfiguredDaemonSet/" + set->key.name);
  for (const auto& [alias, shared] : inputs.shared_users) {
    claim.Add(*shared.object);
    // A claim comes too late for a credential that was replaced while the inputs were read.
    const auto latest = runtime.amqp_users().Get(shared.object->key);
    if (latest == nullptr || latest->status.secret_name != shared.object->status.secret_name) {
      return absl::ZeroDuration();
    }
  }
  TouchAll(plans_.Adopt(inputs.state.record));
  ASSIGN_OR_RETURN(const std::vector<std::string> loaded, saved_pods_.Load(observer_, *set));
  TouchAll(loaded);
  if (retry_unproven_.exchange(false)) TouchAll(plans_.Unproven());
  if (std::string fingerprint = inputs.Fingerprint(); fingerprint != fingerprint_) {
    sources_.ForgetReaders();
    TouchAll(plans_.StartOver(observer_.NodesOf(set->key)));
    fingerprint_ = std::move(fingerprint);
    spec_error_.reset();
    warned_.clear();
    batch_limit_.Reset();
  }
  RETURN_IF_ERROR(WorkOnBatch(inputs));
  if (!plans_.complete()) return absl::ZeroDuration();
  if (set->deleting && plans_.empty() && backlog_.size() == 0) {
    RETURN_IF_ERROR(KeepDisruptionBudget(observer_, *set, /*wanted=*/false));
    RETURN_IF_ERROR(ReleaseState(observer_, set->key, /*orphaning=*/false));
    RETURN_IF_ERROR(RemoveFinalizer(observer_.sets, *set));
    return kUntilChanged;
  }
  ASSIGN_OR_RETURN(const absl::Duration again, GrantTurns(inputs));
  if (IsWorthRetrying(inputs.source_error)) {
    return std::min({again, backlog_.UntilNext(), absl::Seconds(5)});
  }
  return std::min(again, backlog_.UntilNext());
}

absl::Status SetReconciler::WorkOnBatch(const preview::Inputs& inputs) {
  // If this returns early, the tickets put their nodes back.
  std::vector<kube::WorkQueue::Ticket> tickets =
      backlog_.TakeDue(batch_limit_.Of(inputs.BatchSize()));
  if (tickets.empty() && spec_error_) return absl::OkStatus();
  std::vector<preview::Children> children;
  std::vector<std::shared_ptr<const preview::Node>> nodes;
  for (const kube::WorkQueue::Ticket& ticket : tickets) {
    const std::string& node = ticket.key().name;
    children.push_back(preview::ChildrenOn(observer_.caches, inputs, node, saved_pods_.Get(node)));
    nodes.push_back(observer_.nodes.Get(ticket.key()));
    const absl::MutexLock lock(mu_);
    concerned_.insert(node);
  }
  absl::StatusOr<preview::Assessments> batch = preview::Assess(
      deciders_, inputs, plans_, std::move(children), inventory_.revision(), absl::Now());
  if (batch_limit_.Shrink(tickets.size(), SizeError(batch))) {
    tickets.clear();
    return WorkOnBatch(inputs);
  }
  RETURN_IF_ERROR(batch.status());
  spec_error_ = batch->spec_error;
  std::vector<preview::Assessment>& assessed = batch->nodes;
  if (std::ranges::any_of(assessed, Reparents)) {
    RETURN_IF_ERROR(ConfirmMayAdopt(observer_.sets, *inputs.set));
  }

  WarnOfTemplates(*inputs.set, assessed);
  PaceCollection(assessed);
  const std::vector<Outcome> outcomes = Execute(inputs, assessed, nodes);
  for (size_t i = 0; i < tickets.size(); ++i) {
    Requeue(assessed[i], outcomes[i], Remember(*inputs.set, assessed[i], outcomes[i]), tickets[i]);
  }
  return absl::OkStatus();
}

// Only while configs are being written, so that a restart at rest makes no Event.
void SetReconciler::WarnOfTemplates(const view::ConfiguredDaemonSet& set,
                                    const std::vector<preview::Assessment>& assessed) {
  const auto creates_configs = [](const preview::Assessment& node) {
    return Plans(node, nodes::v1::ACTION_CREATE_CONFIGS);
  };
  if (std::ranges::none_of(assessed, creates_configs)) return;
  for (const preview::Assessment& node : assessed) {
    for (const std::string& warning : node.successor.warnings) {
      if (!warned_.insert(warning).second) continue;
      EmitEvent(observer_.runtime.client(), set, Severity::kWarning, "KeysSorted", warning);
    }
  }
}

void SetReconciler::PaceCollection(std::vector<preview::Assessment>& assessed) {
  const absl::Time now = MonotonicClock().TimeNow();
  const absl::Duration wait = collected_at_ + kCollectionInterval - now;
  for (preview::Assessment& node : assessed) {
    if (node.collectable.empty()) continue;
    if (wait <= absl::ZeroDuration()) {
      collected_at_ = now;
    } else {
      node.collectable.clear();
      *node.step.mutable_recheck_time() =
          rpc::ToProto(absl::Now() + std::min(wait, UntilRecheck(node.step)));
    }
  }
}

std::vector<SetReconciler::Outcome> SetReconciler::Execute(
    const preview::Inputs& inputs, const std::vector<preview::Assessment>& assessed,
    const std::vector<std::shared_ptr<const preview::Node>>& nodes) const {
  ConfigUsers config_users(observer_, inputs.set->key);
  const Batch batch{observer_, deciders_, inputs, plans_, config_users};
  std::vector<Outcome> outcomes(assessed.size());
  std::vector<bool> unsaved(assessed.size());
  std::vector<size_t> busy;
  for (size_t i = 0; i < assessed.size(); ++i) {
    unsaved[i] = NeedsSaving(inputs, assessed[i]);
    if (unsaved[i] || !assessed[i].step.actions().empty()) busy.push_back(i);
  }
  ParallelFor(busy.size(), kWritesAtOnce, [&](size_t job) {
    const size_t i = busy[job];
    const preview::Assessment& node = assessed[i];
    Outcome& outcome = outcomes[i];
    if (unsaved[i]) outcome.saved = SaveExistingPod(observer_, inputs, node);
    outcome.failure = ExecuteStep(batch, node, nodes[i].get());
    if (Plans(node, nodes::v1::ACTION_CREATE_POD) && !outcome.failure.has_error()) {
      outcome.saved = SaveSuccessor(inputs, node);
    }
  });
  return outcomes;
}

// Returns whether the node needs a new plan because of it.
bool SetReconciler::Remember(const view::ConfiguredDaemonSet& set, const preview::Assessment& node,
                             const Outcome& outcome) {
  const std::string& name = node.children.node;
  const std::optional<preview::SavedPod>& last = node.children.saved;
  bool has_news = false;
  if (node.step.forget_pod()) {
    saved_pods_.Erase(name);
    has_news = last.has_value();
  } else if (const std::optional<preview::SavedPod> saved = outcome.saved.value_or(std::nullopt);
             saved && saved != last) {
    saved_pods_.Put(set.key, name, *saved);
    has_news = last ? last->hash != saved->hash : saved->copied;
  }
  if (node.step.report().phase() == nodes::v1::Report::PHASE_ABSENT) {
    const absl::MutexLock lock(mu_);
    concerned_.erase(name);
  }
  // A plan that was out of date is nobody's problem.
  const bool out_of_date = absl::IsAborted(rpc::FromProto(outcome.failure.error()));
  return plans_.Record(node.step, out_of_date ? nodes::v1::Failure() : outcome.failure) || has_news;
}

void SetReconciler::Requeue(const preview::Assessment& node, const Outcome& outcome, bool has_news,
                            kube::WorkQueue::Ticket& ticket) {
  absl::Status failed = rpc::FromProto(outcome.failure.error());
  failed.Update(outcome.saved.status());
  if (!failed.ok() && !absl::IsAborted(failed)) {
    log::Warning("step failed", {{"node", node.children.node}, {"error", failed.message()}});
  }
  if (has_news) {
    ticket.Succeed(absl::ZeroDuration());
  } else if (IsWorthRetrying(failed) || IsWorthRetrying(node.successor.error) ||
             IsWorthRetrying(node.successor.missing_source)) {
    ticket.Fail();
  } else {
    const absl::Duration retry = failed.ok() ? kUntilChanged : Jittered(kRetryRefusal, 1);
    ticket.Succeed(std::min(retry, UntilRecheck(node.step)));
  }
}

absl::StatusOr<absl::Duration> SetReconciler::GrantTurns(const preview::Inputs& inputs) {
  const view::ConfiguredDaemonSet& set = *inputs.set;
  // A turn has to be recorded before it is taken.
  if (!inputs.state.error.ok()) {
    return Report(set, set.status, view::Health::Of(inputs.state.error));
  }
  nodes::v1::PlanFleetRequest request;
  *request.mutable_set() = inputs.SetStateAt(absl::Now());
  *request.mutable_record() = inputs.state.record;
  request.set_knows_cordons(true);
  request.set_provisional(backlog_.size() > 0);
  absl::Status error = set.deleting ? absl::OkStatus() : *spec_error_;
  error.Update(inputs.source_error);
  if (!error.ok()) *request.mutable_error() = rpc::ToProto(error);
  absl::Duration retry = kUntilChanged;
  if (error.ok() && !set.deleting) retry = history_.Record(observer_.runtime.client(), inputs);
  request.mutable_revision_changes()->Assign(history_.changes().begin(), history_.changes().end());
  plans_.Describe(api::OrEmpty(api::OrEmpty(set.spec.rollout).canary).nodes, request);
  ASSIGN_OR_RETURN(const nodes::v1::PlanFleetResponse plan, deciders_.plan_fleet(request));

  // Record, then act.
  if (plan.record().SerializeAsString() != inputs.state.record.SerializeAsString()) {
    RETURN_IF_ERROR(WriteState(observer_, set,
                               {.naming_key = inputs.state.naming_key, .record = plan.record()}));
    TouchAll(plans_.Adopt(plan.record()));
  }
  TouchAll(plans_.Grant(plan.turns()));
  for (const nodes::v1::Event& event : plan.events()) {
    EmitEvent(observer_.runtime.client(), set, Severity::kNormal, event.reason(), event.message());
  }
  absl::Status budget = KeepDisruptionBudget(observer_, set, plan.refuses_evictions());
  if (absl::IsAborted(budget)) return budget;
  if (!budget.ok()) retry = kRetrySaving;

  const SetStatus status = StatusOf(plan);
  ExportProgress(set.key, status);
  const view::Health health = budget.ok() ? HealthOf(plan.verdict()) : view::Health::Of(budget);
  ASSIGN_OR_RETURN(const absl::Duration again, Report(set, status, health));
  return std::min({again, retry, UntilRecheck(plan)});
}

absl::StatusOr<absl::Duration> SetReconciler::Report(const view::ConfiguredDaemonSet& set,
                                                     SetStatus status, const view::Health& health) {
  status.rotated_for = set.Mark(marks::kRotate);
  status.restarted_for = set.Mark(marks::kRestart);
  const absl::Time now = MonotonicClock().TimeNow();
  const bool only_progress =
      set.IsObserved() && view::ReadHealth(set.conditions).reason == health.reason;
  if (only_progress && now < reported_at_ + kProgressInterval) {
    return reported_at_ + kProgressInterval - now;
  }
  // Pods are saved at the pace of progress, and before any status that counts them.
  if (saved_pods_.NeedsFlush()) reported_at_ = now;
  absl::Status saved = saved_pods_.Flush(observer_, set);
  if (absl::IsAborted(saved)) return saved;
  RETURN_IF_ERROR(WriteStatus(observer_.runtime.client(), observer_.sets, set, status,
                              saved.ok() ? health : view::Health::Of(saved)));
  const auto current = observer_.sets.Get(set.key);
  if (current != nullptr &&
      (current->status != set.status || current->conditions != set.conditions))
    reported_at_ = now;
  return saved.ok() ? kUntilChanged : kRetrySaving;
}

absl::Status SetReconciler::Release(const view::ConfiguredDaemonSet& set) {
  if (!set.HasFinalizer()) return absl::OkStatus();
  const std::string term = view::OwnedBy(kube::kConfiguredDaemonSets, set.key);
  const std::string message = absl::StrCat(
      "Left ", Count(observer_.caches.pods.Find(term).size(), "pod"), " and ",
      Count(observer_.caches.amqp_users.Find(term).size(), "AMQPUser"),
      " to the garbage collector, undrained. They have the label ", marks::kSet, "=", set.key.name);
  // Nothing would let an orphaned pod out of the budget.
  RETURN_IF_ERROR(KeepDisruptionBudget(observer_, set, /*wanted=*/false));
  RETURN_IF_ERROR(ReleaseState(observer_, set.key, set.IsOrphaning()));
  RETURN_IF_ERROR(RemoveFinalizer(observer_.sets, set));
  if (set.IsOrphaning()) return absl::OkStatus();
  EmitEvent(observer_.runtime.client(), set, Severity::kWarning, "Abandoned", message);
  return absl::OkStatus();
}

bool SetReconciler::MayConcern(const std::string& node) const {
  const absl::MutexLock lock(mu_);
  return concerned_.contains(node);
}

bool SetReconciler::TouchReaders(const kube::Resource& resource, const kube::Key& key) {
  const std::set<std::string> nodes = sources_.TakeReaders(resource, key);
  for (const std::string& node : nodes) Touch(node);
  return !nodes.empty();
}

void SetReconciler::TouchAll(const std::vector<std::string>& nodes) {
  for (const std::string& node : nodes) Touch(node);
}

}  // namespace lockstep::gateway::daemonset
