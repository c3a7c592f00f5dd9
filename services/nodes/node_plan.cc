#include "services/nodes/node_plan.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/rpc/convert.h"

namespace lockstep::nodes {
namespace {

using rpc::FromProto;
using v1::Problem;

const v1::PodState& ServingPod(const v1::Instance& node) {
  if (node.has_pod() || node.foreign_pods().empty()) return node.pod();
  const auto fitness = [](const v1::ForeignPod& foreign) {
    return std::pair(!foreign.state().terminating(), foreign.state().has_ready_time());
  };
  return std::ranges::max_element(node.foreign_pods(), {}, fitness)->state();
}

std::vector<v1::Prerequisite> AllPrerequisites(const v1::Instance& node) {
  std::vector<v1::Prerequisite> all;
  const v1::Successor& successor = node.successor();
  if (node.has_user() || successor.wants_user()) {
    v1::Prerequisite& first = all.emplace_back();
    first.set_kind(v1::Prerequisite::KIND_USER);
    if (node.has_user()) *first.mutable_state() = node.user();
    first.set_wanted(successor.wants_user());
    first.set_differs(successor.user_differs() || successor.server_differs());
  }
  all.insert(all.end(), node.prerequisites().begin(), node.prerequisites().end());
  return all;
}

}  // namespace

NodePlan::NodePlan(const Policy& policy, const v1::SetState& set, const v1::Instance& node)
    : policy(policy),
      set(set),
      now(FromProto(set.now())),
      node(node),
      pod(ServingPod(node)),
      prerequisites(AllPrerequisites(node)) {
  report.set_node(node.node());
  report.set_domain(fit.domain());
  *step.mutable_memory() = node.memory();
}

void NodePlan::Do(v1::Action action, std::string_view subject) {
  for (int i = 0; i < step.actions_size(); ++i) {
    if (step.actions(i) == action && step.subjects(i) == subject) return;
  }
  step.add_actions(action);
  step.add_subjects(subject);
}

void NodePlan::Disrupt(v1::Action action, std::string_view subject) {
  if (!fit.revoked() && !set.deleting()) Do(v1::ACTION_CONFIRM_NODE);
  Do(action, subject);
}

void NodePlan::WaitFor(std::string_view what, const v1::Prerequisite& prerequisite) {
  const v1::UserState& state = prerequisite.state();
  const std::string& detail = state.deletion_message();
  WaitFor(detail.empty() ? std::string(what) : absl::StrCat(what, " (", detail, ")"));
  if (state.has_trouble()) {
    Raise(state.stalled() ? Problem::SEVERITY_STALLED : Problem::SEVERITY_RETRYING,
          state.trouble().reason(), state.trouble().message());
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
