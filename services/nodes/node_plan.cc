#include "services/nodes/node_plan.h"

#include "absl/strings/str_cat.h"
#include "lib/rpc/convert.h"

namespace lockstep::nodes {

using rpc::FromProto;
using v1::Problem;

NodePlan::NodePlan(const Policy& policy, const v1::SetState& set, const v1::Instance& node)
    : policy(policy), set(set), now(FromProto(set.now())), node(node) {
  report.set_node(node.node());
  report.set_domain(fit.domain());
  *step.mutable_memory() = node.memory();
}

void NodePlan::Disrupt(v1::Action action) {
  if (!fit.revoked() && !set.deleting()) Do(v1::ACTION_CONFIRM_NODE);
  Do(action);
}

void NodePlan::WaitForUser(std::string_view what) {
  WaitFor(user.deletion_message().empty() ? std::string(what)
                                          : absl::StrCat(what, " (", user.deletion_message(), ")"));
  if (user.has_trouble()) {
    Raise(user.stalled() ? Problem::SEVERITY_STALLED : Problem::SEVERITY_RETRYING,
          user.trouble().reason(), user.trouble().message());
  }
}

bool NodePlan::HasCome(absl::Time time) {
  if (time <= now) return true;
  const absl::Time planned =
      step.has_recheck_time() ? FromProto(step.recheck_time()) : absl::InfiniteFuture();
  if (time < planned) *step.mutable_recheck_time() = rpc::ToProto(time);
  return false;
}

void NodePlan::Raise(Problem::Severity severity, std::string_view reason,
                     std::string_view message) {
  Problem& problem = *report.mutable_problem();
  problem.set_node(node.node());
  problem.set_severity(severity);
  problem.set_reason(reason.empty() ? "Error" : reason);
  problem.set_message(message);
}

void NodePlan::Raise(const common::v1::Error& error) {
  const bool permanent = absl::IsInvalidArgument(FromProto(error));
  Raise(permanent ? Problem::SEVERITY_STALLED : Problem::SEVERITY_RETRYING, error.reason(),
        error.message());
}

}  // namespace lockstep::nodes
