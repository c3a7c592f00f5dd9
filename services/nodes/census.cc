#include "services/nodes/census.h"

#include <algorithm>
#include <tuple>

namespace lockstep::nodes {

using v1::Report;

Census::Census(const v1::PlanFleetRequest& request) {
  const auto add = [&](const std::string& domain, int nodes, bool ready, bool available,
                       bool updated) {
    domain_sizes[domain] += nodes;
    counts.set_desired(counts.desired() + nodes);
    if (ready) counts.set_ready(counts.ready() + nodes);
    if (available) counts.set_available(counts.available() + nodes);
    if (updated) counts.set_updated(counts.updated() + nodes);
  };
  for (const v1::Tally& tally : request.tallies()) {
    add(tally.domain(), tally.current(), true, true, /*updated=*/true);
    add(tally.domain(), tally.outdated(), true, true, /*updated=*/false);
    outdated += tally.outdated();
  }
  for (const Report& report : request.reports()) {
    listed_[report.node()] = &report;
    if (report.has_problem()) problems.push_back(&report.problem());
    if (report.phase() == Report::PHASE_ABSENT) continue;
    if (report.phase() == Report::PHASE_LEAVING || report.phase() == Report::PHASE_DEPARTING) {
      counts.set_leaving(counts.leaving() + 1);
      removed_names.push_back(report.node());
      if (report.phase() == Report::PHASE_LEAVING) leaving.push_back(&report);
      if (!report.waiting_for().empty() &&
          (lingering == nullptr || report.node() < lingering->node())) {
        lingering = &report;
      }
      continue;
    }
    members.push_back(&report);
    add(report.domain(), 1, report.has_ready_time(), report.available(), report.updated());
    if (report.phase() == Report::PHASE_OUTDATED) ++outdated;
    if (report.phase() == Report::PHASE_SKIPPED) counts.set_skipped(counts.skipped() + 1);
  }
  std::ranges::sort(removed_names);
  std::ranges::sort(members, {}, &Report::node);
  std::ranges::sort(leaving, {}, &Report::node);
  std::ranges::sort(problems, {}, [](const v1::Problem* problem) {
    return std::tuple<int, std::string_view>(-problem->severity(), problem->node());
  });
}

const Report* Census::Find(std::string_view node) const {
  const auto found = listed_.find(node);
  return found == listed_.end() ? nullptr : found->second;
}

}  // namespace lockstep::nodes
