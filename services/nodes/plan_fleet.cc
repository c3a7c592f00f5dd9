#include "services/nodes/plan_fleet.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/rpc/convert.h"
#include "services/nodes/census.h"
#include "services/nodes/policy.h"
#include "services/nodes/removals.h"
#include "services/nodes/rollout.h"

namespace lockstep::nodes {
namespace {

using v1::Problem;
using v1::Report;
using v1::Verdict;

constexpr size_t kMostProblems = 20;
constexpr size_t kMostNames = 5;
// Low enough that sums and percentages of it fit an int.
constexpr int64_t kLargestFleet = 1'000'000;
constexpr size_t kLongestProblem = 1000;

Verdict Say(Verdict::State state, std::string_view reason, std::string_view message) {
  Verdict verdict;
  verdict.set_state(state);
  verdict.set_reason(reason);
  verdict.set_message(message);
  return verdict;
}

Verdict AskForApproval(const v1::SetState& set, const Approval& approval) {
  std::string message;
  if (!approval.removals.empty()) {
    absl::StrAppend(&message, "Removing ", Count(approval.removals.size(), "node"), " (",
                    ListSome(approval.removals, kMostNames), ")");
    if (approval.removed_lately > 0) {
      absl::StrAppend(&message, " after the last hour's ", approval.removed_lately);
    }
    absl::StrAppend(&message, " would pass the removalLimit of ", approval.limit, ". ");
    if (approval.evicted.empty()) {
      absl::StrAppend(&message,
                      "None is removed. If that is a mistake, correct the selector or labels. ");
    } else {
      absl::StrAppend(&message, "Kubernetes has already evicted the pod on ",
                      ListSome(approval.evicted, kMostNames),
                      " for a NoExecute taint, which no limit can stop. Broker users and config "
                      "are kept, and the pods return if the taint goes. ");
    }
  }
  if (!approval.drains.empty()) {
    absl::StrAppend(&message, "The drain did not succeed on ",
                    ListSome(approval.drains, kMostNames), ". ");
  }
  absl::StrAppend(&message, "To go on, run `lockstep approve ", set.name(), " ", approval.token,
                  "`, which sets the annotation lockstep.dev/approve=", approval.token);
  return Say(Verdict::STATE_STALLED, "ApprovalRequired", message);
}

// Empty if no node waits for a soak.
std::string DescribeSoak(const Policy& policy, const Rollout& rollout) {
  if (!rollout.soaking) return "";
  const std::string names = ListSome(rollout.canaries, kMostNames);
  return absl::StrCat("; the rest wait for the soak, until the canaries",
                      names.empty() ? "" : absl::StrCat(" (", names, ")"), " have been Ready for ",
                      absl::FormatDuration(policy.soak));
}

Verdict NameProblem(const Census& census, std::string_view soak) {
  const Problem& first = *census.problems.front();
  const size_t others =
      std::ranges::count_if(
          census.problems,
          [](const Problem* problem) { return problem->severity() > Problem::SEVERITY_NOTICE; }) -
      1;
  return Say(
      first.severity() == Problem::SEVERITY_STALLED ? Verdict::STATE_STALLED
                                                    : Verdict::STATE_RETRYING,
      first.reason(),
      absl::StrCat(
          "Node ", first.node(), ": ", first.message(),
          others == 0 ? "" : absl::StrCat(" (and problems on ", Count(others, "more node"), ")"),
          soak));
}

std::string DescribeRemoval(const Census& census) {
  std::string message = "Removing " + Count(census.counts.leaving(), "node");
  if (const Report* node = census.lingering) {
    absl::StrAppend(&message, "; ", node->node(), " waits for ", node->waiting_for());
  }
  return message;
}

Verdict DescribeProgress(const Policy& policy, const v1::SetState& set, const Census& census,
                         const Rollout& rollout) {
  const v1::Counts& counts = census.counts;
  const auto progressing = [](std::string_view reason, std::string_view message) {
    return Say(Verdict::STATE_PROGRESSING, reason, message);
  };
  if (set.deleting()) return progressing("Deleting", DescribeRemoval(census));
  const std::string tally = absl::StrCat(
      counts.updated(), " of ", Count(counts.desired(), "node"), " updated, ", counts.available(),
      " available", counts.skipped() == 0 ? "" : absl::StrCat(", ", counts.skipped(), " skipped"));
  if (census.outdated > 0 && !policy.on_delete) {
    if (policy.paused) return progressing("Paused", tally + "; unset rollout.paused to go on");
    if (!rollout.soaking) return progressing("RollingOut", tally);
    return progressing("CanarySoaking", tally + DescribeSoak(policy, rollout));
  }
  const bool unsettled = std::ranges::any_of(census.members, [](const Report* node) {
    const bool is_done = node->updated() && node->waiting_for().empty();
    const bool at_rest = node->available() && (is_done || node->phase() == Report::PHASE_OUTDATED);
    return node->phase() != Report::PHASE_SKIPPED && !at_rest;
  });
  if (unsettled || (counts.desired() > 0 && counts.available() == 0)) {
    return progressing("Starting", tally);
  }
  if (counts.leaving() > 0) return progressing("Removing", DescribeRemoval(census));
  if (counts.desired() == 0) {
    return Say(Verdict::STATE_READY, "NoNodes", "No node fits the template");
  }
  if (census.outdated == 0) return Say(Verdict::STATE_READY, "Ready", tally);
  return Say(Verdict::STATE_READY, "AwaitingDeletion", tally + "; delete a pod to update its node");
}

// The gravest thing that is true.
Verdict Judge(const Policy& policy, const v1::PlanFleetRequest& request, const Census& census,
              const Rollout& rollout, const Approval& approval) {
  if (const absl::Status error = rpc::FromProto(request.error()); !error.ok()) {
    return Say(absl::IsInvalidArgument(error) ? Verdict::STATE_STALLED : Verdict::STATE_RETRYING,
               ReasonOf(error, "Error"), error.message());
  }
  if (!approval.token.empty()) return AskForApproval(request.set(), approval);
  if (!rollout.failed.empty()) {
    return Say(Verdict::STATE_STALLED, "RolloutHalted",
               absl::StrCat("The update failed on ", ListSome(rollout.failed, kMostNames), ", so ",
                            Count(census.outdated, "node"),
                            " must wait. The rollout resumes when they recover, or when you fix "
                            "or revert the change"));
  }
  if (!census.problems.empty() && census.problems.front()->severity() > Problem::SEVERITY_NOTICE) {
    return NameProblem(census, DescribeSoak(policy, rollout));
  }
  return DescribeProgress(policy, request.set(), census, rollout);
}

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
  const Rollout rollout = PlanRollout(policy, request, census, record);
  const Approval approval = AdmitRemovals(policy, request, census, record);

  v1::PlanFleetResponse response;
  const bool may_act = !request.provisional() && !request.has_error();
  *response.mutable_record() = may_act ? record : request.record();
  if (may_act) response.mutable_turns()->Assign(rollout.turns.begin(), rollout.turns.end());
  *response.mutable_counts() = census.counts;
  *response.mutable_verdict() = Judge(policy, request, census, rollout, approval);
  for (const Problem* problem : absl::MakeSpan(census.problems).subspan(0, kMostProblems)) {
    Problem& listed = *response.add_problems() = *problem;
    listed.set_message(Abbreviate(problem->message(), kLongestProblem));
  }
  response.set_approval_token(approval.token);
  std::set<std::string> awaiting(approval.removals.begin(), approval.removals.end());
  awaiting.insert(approval.drains.begin(), approval.drains.end());
  response.mutable_awaiting_approval()->Assign(awaiting.begin(), awaiting.end());
  const absl::Time recheck = std::min(rollout.next_soak_end, approval.relaxes_at);
  if (recheck != absl::InfiniteFuture()) *response.mutable_recheck_time() = rpc::ToProto(recheck);
  return response;
}

}  // namespace lockstep::nodes
