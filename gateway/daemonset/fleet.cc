#include "gateway/daemonset/fleet.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "gateway/core/report.h"
#include "gateway/daemonset/act.h"
#include "gateway/daemonset/assess.h"
#include "gateway/daemonset/status.h"
#include "lib/base/log.h"
#include "lib/base/marks.h"
#include "lib/base/parallel.h"
#include "lib/base/text.h"
#include "lib/rpc/batch.h"
#include "lib/rpc/convert.h"

namespace lockstep::gateway::daemonset {
namespace {

constexpr size_t kWritesAtOnce = 16;
// Progress is written no more often than this. A change of reason is written at once.
constexpr absl::Duration kProgressInterval = absl::Seconds(1);
// The API server calls it invalid when an admission policy refuses an object, and a change of that
// policy brings no event.
constexpr absl::Duration kRetryRefusal = absl::Minutes(2);

template <typename Plan>
absl::Duration UntilRecheck(const Plan& plan) {
  return plan.has_recheck_time() ? rpc::FromProto(plan.recheck_time()) - absl::Now()
                                 : kUntilChanged;
}

bool IsTooLarge(const absl::StatusOr<Assessments>& batch) {
  if (!batch.ok()) return rpc::IsTooLarge(batch.status());
  return std::ranges::any_of(
      batch->nodes, [](const Assessment& node) { return rpc::IsTooLarge(node.successor.error); });
}

bool Reparents(const Assessment& node) {
  return std::ranges::count(node.step.actions(), nodes::v1::ACTION_REPARENT) > 0;
}

// Invalid or missing input is not, since its change brings an event.
bool IsWorthRetrying(const absl::Status& status) {
  return !status.ok() && !absl::IsInvalidArgument(status) &&
         !ReasonOf(status).ends_with("NotFound");
}

}  // namespace

absl::StatusOr<absl::Duration> Fleet::Reconcile(const std::shared_ptr<const Custom>& set) {
  if (!set->deleting && !set->HasFinalizer()) {
    RETURN_IF_ERROR(AddFinalizer(world_.sets, *set));
    return absl::ZeroDuration();
  }
  if (set->deleting && (!set->HasFinalizer() || set->IsOrphaning() || set->IsAbandoned())) {
    RETURN_IF_ERROR(Release(*set));
    return kUntilChanged;
  }
  const absl::StatusOr<absl::Duration> again = Pass(set);
  if (!again.ok() && !absl::IsAborted(again.status()) && !absl::IsCancelled(again.status())) {
    // The last counts are better than none.
    Report(*set, set->status, Health::Of(again.status())).IgnoreError();
  }
  return again;
}

absl::StatusOr<absl::Duration> Fleet::Pass(const std::shared_ptr<const Custom>& set) {
  ASSIGN_OR_RETURN(const Inputs inputs, world_.ReadInputs(set));
  TouchAll(ledger_.Adopt(inputs.state.record));
  if (std::string fingerprint = inputs.Fingerprint(); fingerprint != fingerprint_) {
    TouchAll(ledger_.StartOver(world_.NodesOf(*set)));
    fingerprint_ = std::move(fingerprint);
    spec_error_.reset();
    largest_batch_ = SIZE_MAX;
  }
  RETURN_IF_ERROR(WorkOnBatch(inputs));
  if (!ledger_.complete()) return absl::ZeroDuration();
  if (set->deleting && ledger_.empty() && backlog_.size() == 0) {
    RETURN_IF_ERROR(RemoveFinalizer(world_.sets, *set));
    return kUntilChanged;
  }
  ASSIGN_OR_RETURN(const absl::Duration again, Steer(inputs));
  if (IsWorthRetrying(inputs.source_error)) {
    return std::min({again, backlog_.UntilNext(), absl::Seconds(5)});
  }
  return std::min(again, backlog_.UntilNext());
}

absl::Status Fleet::WorkOnBatch(const Inputs& inputs) {
  // If this returns early, the tickets put their nodes back.
  std::vector<kube::WorkQueue::Ticket> tickets =
      backlog_.TakeDue(std::min(inputs.BatchSize(), largest_batch_));
  if (tickets.empty() && spec_error_) return absl::OkStatus();
  std::vector<Children> children;
  std::vector<std::shared_ptr<const Node>> nodes;
  for (const kube::WorkQueue::Ticket& ticket : tickets) {
    children.push_back(world_.ChildrenOn(*inputs.set, ticket.key().name));
    nodes.push_back(world_.nodes.Get(ticket.key()));
  }
  const absl::StatusOr<Assessments> batch =
      Assess(deciders_, inputs, ledger_, std::move(children), feed_.revision(), absl::Now());
  if (tickets.size() > 1 && IsTooLarge(batch)) {
    largest_batch_ = tickets.size() / 2;
    tickets.clear();
    return WorkOnBatch(inputs);
  }
  RETURN_IF_ERROR(batch.status());
  spec_error_ = batch->spec_error;
  const std::vector<Assessment>& assessed = batch->nodes;
  if (std::ranges::any_of(assessed, Reparents)) {
    RETURN_IF_ERROR(ConfirmMayAdopt(world_.sets, *inputs.set));
  }

  std::vector<nodes::v1::Failure> failures(tickets.size());
  std::vector<size_t> busy;
  for (size_t i = 0; i < tickets.size(); ++i) {
    if (!assessed[i].step.actions().empty()) busy.push_back(i);
  }
  ParallelFor(busy.size(), kWritesAtOnce, [&](size_t job) {
    const size_t i = busy[job];
    failures[i] = Act(world_, inputs, assessed[i], nodes[i].get());
  });

  for (size_t i = 0; i < tickets.size(); ++i) {
    const Assessment& node = assessed[i];
    const absl::Status failed = rpc::FromProto(failures[i].error());
    // A plan that was out of date is nobody's problem.
    if (absl::IsAborted(failed)) failures[i].Clear();
    if (!failed.ok() && !absl::IsAborted(failed)) {
      log::Warning("step failed", {{"node", node.children.node}, {"error", failed.message()}});
    }
    if (ledger_.Record(node.step, failures[i])) {
      tickets[i].Succeed(absl::ZeroDuration());
    } else if (IsWorthRetrying(failed) || IsWorthRetrying(node.successor.error)) {
      tickets[i].Fail();
    } else {
      const absl::Duration retry = failed.ok() ? kUntilChanged : Jittered(kRetryRefusal, 1);
      tickets[i].Succeed(std::min(retry, UntilRecheck(node.step)));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<absl::Duration> Fleet::Steer(const Inputs& inputs) {
  const Custom& set = *inputs.set;
  nodes::v1::PlanFleetRequest request;
  *request.mutable_set() = inputs.SetStateAt(absl::Now());
  *request.mutable_record() = inputs.state.record;
  request.set_provisional(backlog_.size() > 0);
  absl::Status error = set.deleting ? absl::OkStatus() : *spec_error_;
  error.Update(inputs.source_error);
  if (!error.ok()) *request.mutable_error() = rpc::ToProto(error);
  ledger_.Describe(IntAt(set.spec, "rollout", "canary", "nodes").value_or(0), request);
  ASSIGN_OR_RETURN(const nodes::v1::PlanFleetResponse plan, deciders_.plan_fleet(request));

  // Record, then act.
  if (plan.record().SerializeAsString() != inputs.state.record.SerializeAsString()) {
    RETURN_IF_ERROR(world_.WriteState(set, {inputs.state.naming_key, plan.record()}));
    TouchAll(ledger_.Adopt(plan.record()));
  }
  TouchAll(ledger_.Grant(plan.turns()));

  const Json fields = StatusFields(plan);
  ExportProgress(set.key, fields);
  ASSIGN_OR_RETURN(const absl::Duration again, Report(set, fields, HealthOf(plan.verdict())));
  return std::min(again, UntilRecheck(plan));
}

absl::StatusOr<absl::Duration> Fleet::Report(const Custom& set, const Json& fields,
                                             const Health& health) {
  const absl::Time now = MonotonicClock().TimeNow();
  const bool only_progress = IntAt(set.status, "observedGeneration") == set.generation &&
                             ReadHealth(set.conditions).reason == health.reason;
  if (only_progress && now < reported_at_ + kProgressInterval) {
    return reported_at_ + kProgressInterval - now;
  }
  RETURN_IF_ERROR(WriteStatus(world_.runtime.client(), world_.sets, set, fields, health));
  const auto current = world_.sets.Get(set.key);
  if (current != nullptr &&
      (current->status != set.status || current->conditions != set.conditions))
    reported_at_ = now;
  return kUntilChanged;
}

absl::Status Fleet::Release(const Custom& set) {
  if (!set.HasFinalizer()) return absl::OkStatus();
  RETURN_IF_ERROR(RemoveFinalizer(world_.sets, set));
  if (set.IsOrphaning()) return absl::OkStatus();
  const std::string term = OwnedBy(kube::kConfiguredDaemonSets, set.key);
  EmitEvent(world_.runtime.client(), set, Severity::kWarning, "Abandoned",
            absl::StrCat("Left ", Count(world_.runtime.pods().Find(term).size(), "pod"), " and ",
                         Count(world_.runtime.amqp_users().Find(term).size(), "AMQPUser"),
                         " to the garbage collector, undrained. They have the label ", marks::kSet,
                         "=", set.key.name));
  return absl::OkStatus();
}

void Fleet::TouchAll(const std::vector<std::string>& nodes) {
  for (const std::string& node : nodes) Touch(node);
}

}  // namespace lockstep::gateway::daemonset
