#include "lib/preview/node_plan_cache.h"

#include <algorithm>

#include "lib/rpc/convert.h"

namespace lockstep::preview {
namespace {

using nodes::v1::Report;

bool OnlyWaits(const Report& report) {
  return report.phase() == Report::PHASE_OUTDATED && report.available() && !report.has_turn() &&
         !report.drained() && !report.has_problem();
}

template <typename Set>
void Toggle(Set& set, typename Set::value_type value, bool add) {
  if (add) {
    set.insert(std::move(value));
  } else {
    set.erase(value);
  }
}

}  // namespace

std::vector<std::string> NodePlanCache::StartOver(const std::vector<std::string>& nodes) {
  unplanned_.insert(nodes.begin(), nodes.end());
  turns_.clear();
  for (auto& [node, entry] : entries_) {
    entry.failure.Clear();
    unplanned_.insert(node);
  }
  std::vector<std::string> all(unplanned_.begin(), unplanned_.end());
  std::ranges::sort(all);
  return all;
}

nodes::v1::Instance NodePlanCache::Recall(const std::string& node) const {
  nodes::v1::Instance instance;
  instance.set_node(node);
  instance.set_removal_admitted(admitted_.contains(node));
  instance.set_cordoned_before(cordoned_before_.contains(node));
  if (const auto known = entries_.find(node); known != entries_.end()) {
    instance.set_has_turn(std::ranges::count(turns_, node) > 0);
    *instance.mutable_memory() = known->second.memory;
    *instance.mutable_failure() = known->second.failure;
  }
  return instance;
}

bool NodePlanCache::Record(const nodes::v1::Step& step, const nodes::v1::Failure& failure) {
  const Report& report = step.report();
  unplanned_.erase(report.node());
  if (!report.has_turn()) std::erase(turns_, report.node());
  bool failure_differs = failure.action() != nodes::v1::ACTION_UNSPECIFIED;
  if (const auto known = entries_.extract(report.node())) {
    File(known.mapped().report, /*add=*/false);
    const nodes::v1::Failure& last = known.mapped().failure;
    failure_differs =
        last.action() != failure.action() || last.error().reason() != failure.error().reason();
  }
  if (report.phase() == Report::PHASE_ABSENT) return false;
  entries_[report.node()] = {report, step.memory(), failure};
  File(report, /*add=*/true);
  return failure_differs;
}

void NodePlanCache::File(const Report& report, bool add) {
  if (!report.settled() && !OnlyWaits(report)) return Toggle(listed_, report.node(), add);
  Domain& domain = domains_[report.domain()];
  if (!report.settled()) {
    Toggle(domain.waiting, report.node(), add);
  } else {
    domain.settled += add ? 1 : -1;
    if (report.at_revision()) {
      Toggle(ready_times_, {rpc::FromProto(report.ready_time()), report.node()}, add);
    }
  }
  if (domain.settled == 0 && domain.waiting.empty()) domains_.erase(report.domain());
}

int NodePlanCache::TurnsAhead(const std::string& node) const {
  return static_cast<int>(std::ranges::find(turns_, node) - turns_.begin());
}

std::vector<std::string> NodePlanCache::Unproven() const {
  std::vector<std::string> nodes;
  std::ranges::copy_if(listed_, std::back_inserter(nodes), [&](const std::string& node) {
    return entries_.at(node).failure.action() == nodes::v1::ACTION_PROVE_POD;
  });
  return nodes;
}

void NodePlanCache::Describe(size_t canaries, nodes::v1::PlanFleetRequest& request) const {
  absl::btree_set<std::string> named = listed_;
  for (const nodes::v1::Soak& soak : request.record().soaks()) {
    for (const nodes::v1::Canary& canary : soak.canaries()) named.insert(canary.node());
  }
  named.erase("");
  absl::btree_map<std::string, nodes::v1::Tally> tallies;
  for (const auto& [name, domain] : domains_) {
    named.insert(domain.waiting.begin(),
                 std::ranges::next(domain.waiting.begin(), kOffered, domain.waiting.end()));
    nodes::v1::Tally& tally = tallies[name];
    tally.set_domain(name);
    tally.set_current(domain.settled);
    tally.set_outdated(static_cast<int>(domain.waiting.size()));
  }
  for (const std::string& node : named) {
    Report& report = *request.add_reports();
    const auto known = entries_.find(node);
    if (known == entries_.end()) {
      report.set_node(node);
      report.set_phase(Report::PHASE_ABSENT);
      continue;
    }
    report = known->second.report;
    if (listed_.contains(node)) continue;
    nodes::v1::Tally& tally = tallies[report.domain()];
    report.settled() ? tally.set_current(tally.current() - 1)
                     : tally.set_outdated(tally.outdated() - 1);
  }
  for (auto& [name, tally] : tallies) *request.add_tallies() = std::move(tally);
  for (const auto& [ready_time, node] : ready_times_) {
    if (std::cmp_greater_equal(request.tallied_ready_times_size(), canaries)) break;
    if (!named.contains(node)) *request.add_tallied_ready_times() = rpc::ToProto(ready_time);
  }
}

std::vector<std::string> NodePlanCache::Grant(
    const google::protobuf::RepeatedPtrField<std::string>& turns) {
  std::vector<std::string> granted;
  for (const std::string& node : turns) {
    if (!entries_.contains(node)) continue;
    if (std::ranges::count(turns_, node) == 0) turns_.push_back(node);
    granted.push_back(node);
  }
  return granted;
}

std::vector<std::string> NodePlanCache::Adopt(const nodes::v1::FleetRecord& record) {
  const auto were_admitted = std::exchange(admitted_, {});
  const auto were_waived = std::exchange(waived_, {});
  std::vector<std::string> affected;
  for (const nodes::v1::Removal& removal : record.removals()) {
    if (removal.closed()) continue;
    admitted_.insert(removal.node());
    if (!were_admitted.contains(removal.node())) affected.push_back(removal.node());
  }
  for (const nodes::v1::Waiver& waiver : record.waivers()) {
    waived_.insert(waiver.job_uid());
    if (!were_waived.contains(waiver.job_uid())) affected.push_back(waiver.node());
  }
  auto were_cordoned = std::exchange(
      cordoned_before_, {record.cordoned_before().begin(), record.cordoned_before().end()});
  for (const std::string& node : cordoned_before_) {
    if (were_cordoned.erase(node) == 0) affected.push_back(node);
  }
  affected.insert(affected.end(), were_cordoned.begin(), were_cordoned.end());
  return affected;
}

}  // namespace lockstep::preview
