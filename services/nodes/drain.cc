#include "services/nodes/drain.h"

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"
#include "lib/rpc/convert.h"
#include "services/nodes/templates.h"

namespace lockstep::nodes {
namespace {

using v1::DrainState;

void StartDrain(NodePlan& plan, const std::string& purpose) {
  const absl::StatusOr<Json> job =
      DrainJob(plan.policy.drain_job_template, plan.node.node(), plan.policy.drain_timeout);
  if (!job.ok()) return plan.Raise(rpc::ToProto(WithReason(job.status(), kInvalidSpec)));
  plan.step.set_drain_purpose(purpose);
  plan.step.set_drain_job(DumpJson(*job));
  plan.Disrupt(v1::ACTION_START_DRAIN);
}

}  // namespace

bool Drained(NodePlan& plan, const std::string& purpose) {
  const DrainState& drain = plan.node.drain();
  const bool failed = drain.outcome() == DrainState::OUTCOME_FAILED;
  if (!plan.node.has_drain()) {
    StartDrain(plan, purpose);
  } else if (drain.terminating() || drain.purpose() != purpose) {
    DropDrain(plan);
  } else if (drain.outcome() == DrainState::OUTCOME_SUCCEEDED || drain.waived()) {
    return true;
  } else if (failed ||
             plan.HasCome(rpc::FromProto(drain.create_time()) + plan.policy.drain_timeout)) {
    plan.report.set_failed_drain(drain.uid());
    plan.Raise(v1::Problem::SEVERITY_STALLED, "DrainFailed",
               absl::StrCat("its drain Job ", failed ? "failed" : "timed out",
                            "; delete the Job to run it again, or approve going on without it"));
    plan.WaitFor("approval, since its drain did not succeed");
    return false;
  }
  plan.WaitFor("its drain Job");
  return false;
}

void DropDrain(NodePlan& plan) {
  if (plan.node.has_drain() && !plan.node.drain().terminating()) plan.Do(v1::ACTION_DELETE_DRAIN);
}

}  // namespace lockstep::nodes
