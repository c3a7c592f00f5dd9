#include "services/nodes/verdict.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/base/time.h"
#include "lib/rpc/convert.h"

namespace lockstep::nodes {
namespace {

using v1::Problem;
using v1::Report;
using v1::Verdict;

constexpr size_t kMostNames = 5;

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

// Empty if no cordoned node uses the budgets.
std::string DescribeBudget(const Evacuations& evacuations) {
  std::vector<std::string> names;
  names.reserve(evacuations.out_of_service.size());
  for (const Report* node : evacuations.out_of_service) names.push_back(node->node());
  if (names.empty()) return "";
  return absl::StrCat("; the drain of ", ListSome(names, kMostNames),
                      " counts against maxUnavailable until the uncordon");
}

// Empty unless a cordoned node waits for its drain to begin or to end.
std::string DescribeDrains(const Evacuations& evacuations) {
  if (!evacuations.waiting.empty()) {
    return absl::StrCat("The budgets have no room yet to drain ",
                        ListSome(evacuations.waiting, kMostNames), DescribeBudget(evacuations));
  }
  std::vector<std::string> names;
  for (const Report* node : evacuations.out_of_service) {
    if (node->wants_drain() || node->draining()) names.push_back(node->node());
  }
  if (names.empty()) return "";
  return absl::StrCat("Draining ", ListSome(names, kMostNames), " before the eviction");
}

Verdict DescribeRollout(const Policy& policy, const Census& census, const FleetPlan& plan,
                        const std::string& tally) {
  const Rollout& rollout = plan.rollout;
  if (policy.paused && census.outdated > 0) {
    return Say(Verdict::STATE_PROGRESSING, "Paused", tally + "; unset rollout.paused to go on");
  }
  if (rollout.waits_for_window) {
    return Say(Verdict::STATE_PROGRESSING, "OutsideWindow",
               absl::StrCat(tally, "; the next of rollout.windows opens at ",
                            FormatTimestamp(rollout.next_window)));
  }
  Verdict verdict =
      Say(Verdict::STATE_PROGRESSING, rollout.soaking ? "CanarySoaking" : "RollingOut",
          absl::StrCat(tally, DescribeSoak(policy, rollout), DescribeBudget(plan.evacuations)));
  verdict.set_announced(true);
  return verdict;
}

Verdict DescribeProgress(const Policy& policy, const v1::SetState& set, const Census& census,
                         const FleetPlan& plan) {
  const v1::Counts& counts = census.counts;
  const auto progressing = [](std::string_view reason, std::string_view message) {
    return Say(Verdict::STATE_PROGRESSING, reason, message);
  };
  if (set.deleting()) return progressing("Deleting", DescribeRemoval(census));
  const std::string tally = absl::StrCat(
      counts.updated(), " of ", Count(counts.desired(), "node"), " updated, ", counts.available(),
      " available", counts.skipped() == 0 ? "" : absl::StrCat(", ", counts.skipped(), " skipped"));
  if (const std::string drains = DescribeDrains(plan.evacuations); !drains.empty()) {
    return progressing("Draining", drains);
  }
  if (plan.rolling_out) return DescribeRollout(policy, census, plan, tally);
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

}  // namespace

Verdict Judge(const Policy& policy, const v1::PlanFleetRequest& request, const Census& census,
              const FleetPlan& plan) {
  const Rollout& rollout = plan.rollout;
  const Approval& approval = plan.approval;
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
  return DescribeProgress(policy, request.set(), census, plan);
}

}  // namespace lockstep::nodes
