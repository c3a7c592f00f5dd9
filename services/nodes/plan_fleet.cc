#include "services/nodes/plan_fleet.h"

#include <algorithm>
#include <set>

#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/rpc/convert.h"
#include "services/nodes/announcements.h"
#include "services/nodes/verdict.h"

namespace lockstep::nodes {
namespace {

using v1::Problem;

constexpr size_t kMostProblems = 20;
constexpr size_t kMostLeaving = 100;
// Low enough that sums and percentages of it fit an int.
constexpr int64_t kLargestFleet = 1'000'000;
constexpr size_t kLongestProblem = 1000;

absl::Status CheckTallies(const v1::PlanFleetRequest& request) {
  int64_t nodes = 0;
  for (const v1::Tally& tally : request.tallies()) {
    nodes += int64_t{tally.current()} + tally.outdated();
    if (tally.current() < 0 || tally.outdated() < 0 || nodes > kLargestFleet) {
      return absl::InvalidArgumentError("tallies must count from 0 to 1,000,000 nodes");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::PlanFleetResponse> PlanFleet(const v1::PlanFleetRequest& request) {
  const Policy policy = Policy::Of(request.set());
  // A set that is being deleted has no further use for its settings.
  if (!request.has_error() && !request.set().deleting()) RETURN_IF_ERROR(policy.error);
  RETURN_IF_ERROR(CheckTallies(request));
  const Census census(request);
  v1::FleetRecord record = request.record();
  if (request.knows_cordons()) NoteEarlierCordons(policy, census, record);
  FleetPlan plan{.evacuations = PlanEvacuations(policy, census, record)};
  const v1::FleetRecord record_of_evacuations = record;
  const Rollout& rollout = plan.rollout =
      PlanRollout(policy, request, census, plan.evacuations, record);
  const Approval& approval = plan.approval = AdmitRemovals(policy, request, census, record);
  const std::vector<v1::Event> events = Announce(policy, request, census, record);
  plan.rolling_out = record.has_announcement();

  v1::PlanFleetResponse response;
  *response.mutable_record() = request.record();
  if (!request.provisional()) {
    // A broken spec stops changes, and a drain is none.
    *response.mutable_record() = request.has_error() ? record_of_evacuations : record;
    response.mutable_turns()->Add(plan.evacuations.turns.begin(), plan.evacuations.turns.end());
  }
  if (!request.provisional() && !request.has_error()) {
    response.mutable_turns()->Add(rollout.turns.begin(), rollout.turns.end());
    response.mutable_events()->Assign(events.begin(), events.end());
  }
  response.set_refuses_evictions(policy.drain_before_eviction);
  *response.mutable_counts() = census.counts;
  // Until the end of a rollout has been recorded, the set is still rolling out.
  plan.rolling_out |= response.record().has_announcement();
  *response.mutable_verdict() = Judge(policy, request, census, plan);
  const bool just_finished = !response.events().empty() && !plan.rolling_out;
  if (just_finished && response.verdict().state() == v1::Verdict::STATE_READY) {
    response.mutable_verdict()->set_announced(true);
  }
  for (const Problem* problem : absl::MakeSpan(census.problems).subspan(0, kMostProblems)) {
    Problem& listed = *response.add_problems() = *problem;
    listed.set_message(Abbreviate(problem->message(), kLongestProblem));
  }
  for (const std::string& node : absl::MakeSpan(census.removed_names).subspan(0, kMostLeaving)) {
    response.add_leaving_nodes(node);
  }
  response.set_approval_token(approval.token);
  std::set<std::string> awaiting(approval.removals.begin(), approval.removals.end());
  awaiting.insert(approval.drains.begin(), approval.drains.end());
  response.mutable_awaiting_approval()->Assign(awaiting.begin(), awaiting.end());
  if (rollout.waits_for_window) {
    *response.mutable_next_window_time() = rpc::ToProto(rollout.next_window);
  }
  const absl::Time recheck =
      std::min({rollout.next_soak_end, rollout.next_window, approval.relaxes_at});
  if (recheck != absl::InfiniteFuture()) *response.mutable_recheck_time() = rpc::ToProto(recheck);
  return response;
}

}  // namespace lockstep::nodes
