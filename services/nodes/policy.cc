#include "services/nodes/policy.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "lib/base/status.h"
#include "lib/base/time.h"

namespace lockstep::nodes {
namespace {

// Far above any fleet, and low enough that a percentage of it fits an int.
constexpr int kLargestCount = 1'000'000;

absl::StatusOr<Amount> ParseAmount(const Json& value, int least, std::string_view field) {
  Amount amount{.value = -1};
  if (value.is_number_integer()) {
    amount.value = static_cast<int>(std::clamp<int64_t>(value.get<int64_t>(), -1, kLargestCount));
  } else if (std::string_view text = AsString(value); absl::ConsumeSuffix(&text, "%")) {
    amount.percent = true;
    if (!absl::SimpleAtoi(text, &amount.value) || amount.value > 100) amount.value = -1;
  }
  if (amount.value >= least) return amount;
  return absl::InvalidArgumentError(absl::StrCat(
      field, " must be a count, or a percentage such as \"10%\", of at least ", least));
}

absl::Status ParseRollout(const Json& rollout, Policy& policy) {
  policy.on_delete = StringAt(rollout, "strategy") == "OnDelete";
  policy.paused = BoolAt(rollout, "paused") == true;
  policy.min_ready = absl::Seconds(IntAt(rollout, "minReadySeconds").value_or(0));
  if (const Json& value = At(rollout, "maxUnavailable"); !value.is_null()) {
    ASSIGN_OR_RETURN(policy.max_unavailable, ParseAmount(value, 1, "maxUnavailable"));
  }
  if (const Json& domain = At(rollout, "perDomain"); !domain.is_null()) {
    const Json& value = At(domain, "maxUnavailable");
    ASSIGN_OR_RETURN(policy.max_unavailable_per_domain,
                     ParseAmount(value.is_null() ? Json(1) : value, 1, "perDomain.maxUnavailable"));
  }
  policy.canaries = static_cast<int>(
      std::clamp<int64_t>(IntAt(rollout, "canary", "nodes").value_or(0), 0, kLargestCount));
  ASSIGN_OR_RETURN(policy.soak,
                   ParseDuration(StringAt(rollout, "canary", "soak"), absl::ZeroDuration()),
                   WithContext(_, "canary.soak"));
  return absl::OkStatus();
}

absl::StatusOr<Policy> Parse(const v1::SetState& set) {
  ASSIGN_OR_RETURN(const Json spec, ParseJson(set.spec()), WithContext(_, "spec"));
  Policy policy;
  RETURN_IF_ERROR(WithContext(ParseRollout(At(spec, "rollout"), policy), "rollout"));
  if (const Json& value = At(spec, "removalLimit"); !value.is_null()) {
    ASSIGN_OR_RETURN(policy.removal_limit, ParseAmount(value, 0, "removalLimit"));
  }
  const Json& drain = At(spec, "drain");
  if (!drain.is_null() && !set.namespace_terminating()) {
    const std::vector<std::string> before =
        drain.contains("before") ? AsStrings(drain["before"]) : std::vector<std::string>{"Removal"};
    policy.drain_before_update = std::ranges::count(before, "Update") > 0;
    policy.drain_before_removal = std::ranges::count(before, "Removal") > 0;
  }
  policy.drain_job_template = At(drain, "jobTemplate");
  ASSIGN_OR_RETURN(policy.drain_timeout, ParseDuration(StringAt(drain, "timeout"), absl::Hours(1)),
                   WithContext(_, "drain.timeout"));
  ASSIGN_OR_RETURN(
      policy.rotate_every,
      ParseDuration(StringAt(spec, "amqpUser", "rotation", "every"), absl::InfiniteDuration()),
      WithContext(_, "amqpUser.rotation.every"));
  if (policy.rotate_every == absl::ZeroDuration()) {
    return absl::InvalidArgumentError("amqpUser.rotation.every must be more than zero");
  }
  return policy;
}

}  // namespace

absl::StatusOr<Policy> Policy::Of(const v1::SetState& set) {
  absl::StatusOr<Policy> policy = Parse(set);
  if (!policy.ok()) return WithReason(policy.status(), kInvalidSpec);
  return policy;
}

int Policy::RemovalLimit(int fleet) const {
  return removal_limit ? removal_limit->RoundedDown(fleet) : std::max(10, fleet / 4);
}

}  // namespace lockstep::nodes
