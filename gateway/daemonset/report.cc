#include "gateway/daemonset/report.h"

#include <array>

#include "lib/process/metrics.h"
#include "lib/rpc/convert.h"

namespace lockstep::gateway::daemonset {
namespace {

constexpr int kMostNodesListed = 100;
constexpr std::array kCounts = {
    std::pair{"desired", &SetStatus::desired}, std::pair{"ready", &SetStatus::ready},
    std::pair{"updated", &SetStatus::updated}, std::pair{"available", &SetStatus::available},
    std::pair{"skipped", &SetStatus::skipped}, std::pair{"leaving", &SetStatus::leaving}};

const metrics::Gauge kNodes("lockstep_set_nodes",
                            "A ConfiguredDaemonSet's nodes, by the counts in its status.");

metrics::Labels LabelsFor(const kube::Key& set, const char* count) {
  return {{"namespace", set.ns}, {"name", set.name}, {"state", count}};
}

}  // namespace

SetStatus StatusOf(const nodes::v1::PlanFleetResponse& plan) {
  const nodes::v1::Counts& counts = plan.counts();
  SetStatus status{.desired = counts.desired(),
                   .ready = counts.ready(),
                   .updated = counts.updated(),
                   .available = counts.available(),
                   .skipped = counts.skipped(),
                   .leaving = counts.leaving()};
  for (const nodes::v1::Problem& problem : plan.problems()) {
    status.problems.push_back({problem.node(), problem.reason(), problem.message()});
  }
  for (const std::string& node : plan.leaving_nodes()) status.leaving_nodes.push_back(node);
  if (plan.has_next_window_time()) status.next_window = rpc::FromProto(plan.next_window_time());
  if (!plan.approval_token().empty()) {
    const auto& waiting = plan.awaiting_approval();
    const auto listed = waiting.begin() + std::min(waiting.size(), kMostNodesListed);
    status.approval = {.token = plan.approval_token(),
                       .count = waiting.size(),
                       .nodes = api::List<std::string>(waiting.begin(), listed)};
  }
  return status;
}

view::Health HealthOf(const nodes::v1::Verdict& verdict) {
  using nodes::v1::Verdict;
  view::Health health{
      .reason = verdict.reason(), .message = verdict.message(), .announced = verdict.announced()};
  if (verdict.state() == Verdict::STATE_READY) health.state = view::Health::State::kReady;
  if (verdict.state() == Verdict::STATE_RETRYING) health.state = view::Health::State::kRetrying;
  if (verdict.state() == Verdict::STATE_STALLED) health.state = view::Health::State::kStalled;
  return health;
}

void ExportProgress(const kube::Key& set, const SetStatus& status) {
  for (const auto& [name, count] : kCounts) {
    kNodes.Set(LabelsFor(set, name), static_cast<double>((status.*count).value_or(0)));
  }
}

void ForgetProgress(const kube::Key& set) {
  for (const auto& [name, count] : kCounts) kNodes.Remove(LabelsFor(set, name));
}

}  // namespace lockstep::gateway::daemonset
