#include "services/nodes/removals.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lib/base/crypto.h"
#include "lib/rpc/convert.h"

namespace lockstep::nodes {
namespace {

constexpr absl::Duration kWindow = absl::Hours(1);

bool IsRecent(const v1::Removal& removal, const v1::SetState& set) {
  return rpc::FromProto(set.now()) - rpc::FromProto(removal.admit_time()) < kWindow;
}

// Closes the removals that are over, and returns the leaving nodes that have none open.
std::vector<std::string> Unadmitted(const Census& census, v1::FleetRecord& record) {
  std::set<std::string> leaving;
  for (const v1::Report* node : census.leaving) leaving.insert(node->node());
  for (v1::Removal& removal : *record.mutable_removals()) {
    if (!removal.closed()) removal.set_closed(leaving.erase(removal.node()) == 0);
  }
  return {leaving.begin(), leaving.end()};
}

void Admit(const std::vector<std::string>& nodes, const v1::SetState& set,
           v1::FleetRecord& record) {
  // Old entries go only now: dropping them as they expire would be a write at rest.
  if (nodes.empty()) return;
  google::protobuf::erase_if(*record.mutable_removals(), [&](const v1::Removal& removal) {
    return removal.closed() && !IsRecent(removal, set);
  });
  for (const std::string& node : nodes) {
    v1::Removal& removal = *record.add_removals();
    removal.set_node(node);
    *removal.mutable_admit_time() = set.now();
  }
}

// A count cannot tell a selector typo from one node leaving when the fleet has only that node.
bool MayBeATypoInAFleetOfOne(const Census& census) {
  return census.counts.desired() == 0 && census.leaving.size() == 1 &&
         census.leaving.front()->selector_changed();
}

}  // namespace

Approval AdmitRemovals(const Policy& policy, const v1::PlanFleetRequest& request,
                       const Census& census, v1::FleetRecord& record) {
  const v1::SetState& set = request.set();
  Approval waiting{.removals = Unadmitted(census, record)};
  for (const v1::Removal& removal : record.removals()) {
    if (!IsRecent(removal, set)) continue;
    ++waiting.removed_lately;
    waiting.relaxes_at =
        std::min(waiting.relaxes_at, rpc::FromProto(removal.admit_time()) + kWindow);
  }
  const int removals = waiting.removed_lately + static_cast<int>(waiting.removals.size());
  waiting.limit = policy.RemovalLimit(census.counts.desired() + removals);
  if (!policy.removal_limit && MayBeATypoInAFleetOfOne(census)) waiting.limit = 0;
  if (removals <= waiting.limit) Admit(std::exchange(waiting.removals, {}), set, record);
  for (const v1::Report* node : census.leaving) {
    if (node->evicted() && std::ranges::binary_search(waiting.removals, node->node())) {
      waiting.evicted.push_back(node->node());
    }
  }

  std::map<std::string, std::string> failed_jobs;
  for (const v1::Report& node : request.reports()) {
    if (!node.failed_drain().empty()) failed_jobs[node.node()] = node.failed_drain();
  }
  if (waiting.removals.empty() && failed_jobs.empty()) return {};

  waiting.token = ShortHash(absl::StrCat(
      set.uid(), " ", record.approvals_used(), " ", absl::StrJoin(waiting.removals, ","), " ",
      absl::StrJoin(failed_jobs, ",", absl::PairFormatter("="))));
  if (set.approve() != waiting.token) {
    for (const auto& [node, job] : failed_jobs) waiting.drains.push_back(node);
    return waiting;
  }
  // It only has to change, so it may wrap.
  record.set_approvals_used(static_cast<int64_t>(record.approvals_used() + uint64_t{1}));
  Admit(waiting.removals, set, record);
  std::set<std::string> still_here;
  for (const v1::Report& node : request.reports()) still_here.insert(node.node());
  google::protobuf::erase_if(*record.mutable_waivers(), [&](const v1::Waiver& waiver) {
    return !still_here.contains(waiver.node()) || failed_jobs.contains(waiver.node());
  });
  for (const auto& [node, job] : failed_jobs) {
    v1::Waiver& waiver = *record.add_waivers();
    waiver.set_node(node);
    waiver.set_job_uid(job);
  }
  return {};
}

}  // namespace lockstep::nodes
