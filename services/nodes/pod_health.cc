#include "services/nodes/pod_health.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/base/time.h"
#include "lib/rpc/convert.h"
#include "services/nodes/changes.h"
#include "services/nodes/drain.h"
#include "services/nodes/prerequisites.h"
#include "services/nodes/rivals.h"

namespace lockstep::nodes {
namespace {

using rpc::FromProto;
using v1::Problem;

// As a Deployment's progress deadline.
constexpr absl::Duration kLongestStart = absl::Minutes(10);
// A pod is often unschedulable for a moment after its predecessor has gone, and often unready for
// a moment after its node has restarted. Past this time it is no longer a moment.
constexpr absl::Duration kLongestHiccup = absl::Minutes(1);
// A kubelet may reject a pod for ever, so replacing those that end has to slow down.
constexpr absl::Duration kFirstPodRetry = absl::Seconds(1);
constexpr absl::Duration kLongestPodRetry = absl::Minutes(15);

absl::Time UpdateTime(const NodePlan& plan) {
  absl::Time time = absl::UnixEpoch();
  // The set has done nothing to a foreign pod.
  if (!plan.node.has_pod() && !plan.node.foreign_pods().empty()) return time;
  for (const v1::Prerequisite& each : plan.prerequisites) {
    time = std::max(time, FromProto(each.state().update_time()));
  }
  const bool runs_saved_pod = !plan.node.has_pod() || plan.pod.hash() == plan.saved.hash();
  if (runs_saved_pod && plan.saved.has_update_time()) {
    time = std::max(time, FromProto(plan.saved.update_time()));
  } else if (plan.node.has_pod()) {
    // The API server drops the fraction of a second.
    time = std::max(time, FromProto(plan.pod.create_time()) + absl::Seconds(1));
  }
  return time;
}

void ObserveReadyPod(NodePlan& plan) {
  *plan.report.mutable_ready_time() = plan.pod.ready_time();
  plan.report.set_available(plan.policy.min_ready == absl::ZeroDuration() ||
                            plan.HasCome(FromProto(plan.pod.ready_time()) + plan.policy.min_ready));
  v1::NodeMemory& memory = *plan.step.mutable_memory();
  if (plan.report.available()) {
    memory.clear_failed_pods();
    memory.clear_failed_pod_uid();
    memory.clear_failed_pod_time();
  }
  memory.set_ready_pod_uid(plan.pod.uid());
}

void ObserveUnreadyPod(NodePlan& plan) {
  const v1::PodState& pod = plan.pod;
  const absl::Time created = FromProto(pod.create_time());
  // The time for which its node was down says nothing about the pod.
  const absl::Time since =
      std::max({created, FromProto(pod.unready_time()), FromProto(plan.fit.up_time())});
  const bool pending = !pod.pending_reason().empty();
  const bool was_ready = pod.uid() == plan.node.memory().ready_pod_uid();
  const bool overdue = plan.HasCome(created + (pending ? kLongestHiccup : kLongestStart));
  const bool failing = !pod.trouble().empty() || was_ready || overdue;
  if (failing) plan.report.set_failing(true);
  if (failing || pending) *plan.report.mutable_failure_time() = rpc::ToProto(since);
  // Every container restarts once when its node does.
  const bool given_up = !pod.trouble().empty() && pod.trouble() != "Restarting";
  if (given_up || (failing && plan.HasCome(since + kLongestHiccup))) plan.report.set_broken(true);
}

}  // namespace

void ObservePod(NodePlan& plan) {
  v1::Report& report = plan.report;
  const bool runs = plan.AnyPodRuns();
  report.set_at_revision(!runs || plan.pod.revision() == plan.set.revision());
  const bool is_wanted = plan.PodRuns() && plan.pod.hash() == plan.successor.pod_hash();
  report.set_updated(is_wanted && !PrerequisitesOutdated(plan) && !RestartDue(plan));
  *report.mutable_update_time() = rpc::ToProto(UpdateTime(plan));
  if (runs && plan.pod.has_ready_time()) return ObserveReadyPod(plan);

  // One pod that ends may have been evicted. Several in a row cannot run.
  const int ended_pods = plan.node.memory().failed_pods();
  const bool just_ended = plan.node.has_pod() && plan.pod.finished() && !plan.pod.terminating();
  report.set_failing(ended_pods > 0 || just_ended);
  report.set_broken(ended_pods > 1);
  if (runs) ObserveUnreadyPod(plan);
}

void RaisePodProblem(NodePlan& plan) {
  if (plan.report.has_problem() || plan.report.has_ready_time()) return;
  const std::string& why =
      plan.pod.pending_reason().empty() ? plan.pod.trouble() : plan.pod.pending_reason();
  if (plan.report.failing()) {
    plan.Raise(Problem::SEVERITY_RETRYING, "PodFailing",
               absl::StrCat("its pod is not Ready", why.empty() ? "" : ": ", why));
  } else if (plan.PodRuns() && !why.empty()) {
    plan.Raise(Problem::SEVERITY_NOTICE, "PodPending", "its pod has not started: " + why);
  } else if (plan.PodRuns() && plan.HasCome(FromProto(plan.pod.create_time()) + kLongestHiccup)) {
    // A kubelet that cannot mount a volume says so only in Events.
    plan.Raise(Problem::SEVERITY_NOTICE, "PodPending",
               "its pod has not become Ready in a minute; see its Events, and `lockstep explain`");
  }
}

void ClearEndedPod(NodePlan& plan, bool at_once) {
  if (plan.pod.terminating()) return plan.WaitFor("its old pod to end");
  v1::NodeMemory& memory = *plan.step.mutable_memory();
  if (memory.failed_pod_uid() != plan.pod.uid()) {
    memory.set_failed_pod_uid(plan.pod.uid());
    memory.set_failed_pods(std::clamp(memory.failed_pods(), 0, 1'000'000) + 1);
    *memory.mutable_failed_pod_time() = plan.set.now();
    plan.report.set_broken(memory.failed_pods() > 1);
  }
  const absl::Duration backoff =
      ExponentialDelay(memory.failed_pods(), kFirstPodRetry, kLongestPodRetry);
  if (at_once || plan.HasCome(FromProto(memory.failed_pod_time()) + backoff)) {
    return plan.Do(v1::ACTION_DELETE_POD);
  }
  plan.WaitFor("the backoff after its pod ended");
}

void RestoreLostPod(NodePlan& plan) {
  if (plan.PodRuns() || !plan.saved.restorable() || HasRival(plan)) return;
  if (plan.node.has_pod()) return ClearEndedPod(plan, /*at_once=*/false);
  // A drain for an update was for the pod that has gone.
  if (plan.node.drain().purpose() != kRemoval && !plan.report.cordoned()) DropDrain(plan);
  plan.Do(v1::ACTION_RESTORE_POD);
  // If admission no longer accepts the pod as it was, only a change can bring it back.
  const v1::Failure& failure = plan.node.failure();
  const absl::Status error = rpc::FromProto(failure.error());
  const bool is_refusal = absl::IsPermissionDenied(error) || absl::IsInvalidArgument(error);
  if (failure.action() == v1::ACTION_RESTORE_POD && is_refusal) plan.report.set_broken(true);
}

}  // namespace lockstep::nodes
