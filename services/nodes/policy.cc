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

absl::Status ParseRollout(const set_api::Rollout& rollout, Policy& policy) {
  policy.on_delete = rollout.strategy == set_api::kOnDelete;
  policy.paused = rollout.paused.value_or(false);
  policy.min_ready = absl::Seconds(rollout.min_ready_seconds.value_or(0));
  if (!rollout.max_unavailable.is_null()) {
    ASSIGN_OR_RETURN(policy.max_unavailable,
                     ParseAmount(rollout.max_unavailable, 1, "maxUnavailable"));
  }
  if (rollout.per_domain) {
    const Json& value = rollout.per_domain->max_unavailable;
    ASSIGN_OR_RETURN(policy.max_unavailable_per_domain,
                     ParseAmount(value.is_null() ? Json(1) : value, 1, "perDomain.maxUnavailable"));
  }
  const set_api::Canary& canary = api::OrEmpty(rollout.canary);
  policy.canaries = static_cast<int>(std::clamp<int64_t>(canary.nodes, 0, kLargestCount));
  ASSIGN_OR_RETURN(policy.soak, ParseDuration(canary.soak, absl::ZeroDuration()),
                   WithContext(_, "canary.soak"));
  ASSIGN_OR_RETURN(policy.windows, Windows::Of(rollout.windows));
  return absl::OkStatus();
}

absl::Status ParseRemovalLimit(const Json& limit, Policy& policy) {
  if (limit.is_null()) return absl::OkStatus();
  ASSIGN_OR_RETURN(policy.removal_limit, ParseAmount(limit, 0, "removalLimit"));
  return absl::OkStatus();
}

absl::Status ParseDrain(const set_api::Drain& drain, Policy& policy) {
  const auto comes_before = [&](const char* step) {
    return std::ranges::count(drain.before, step) > 0;
  };
  policy.drain_before_update = comes_before(set_api::kUpdate);
  policy.drains_by_default = !drain.before.is_set;
  policy.drain_before_removal = policy.drains_by_default || comes_before(set_api::kRemoval);
  policy.drain_before_eviction = policy.drains_by_default || comes_before(set_api::kEviction);
  policy.drain_job_template = drain.job_template;
  ASSIGN_OR_RETURN(policy.drain_timeout, ParseDuration(drain.timeout, policy.drain_timeout),
                   WithContext(_, "drain.timeout"));
  return absl::OkStatus();
}

absl::Status ParseRotation(const std::optional<set_api::AmqpUser>& user, const std::string& alias,
                           Policy& policy) {
  const std::string& text = api::OrEmpty(api::OrEmpty(user).rotation).every;
  if (text.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const absl::Duration every, ParseDuration(text, absl::ZeroDuration()),
                   WithContext(_, "rotation.every"));
  if (every == absl::ZeroDuration()) {
    return absl::InvalidArgumentError("rotation.every must be more than zero");
  }
  policy.rotate_every[alias] = every;
  return absl::OkStatus();
}

}  // namespace

Policy Policy::Of(const set_api::Spec& spec) {
  Policy policy;
  absl::Status error = WithContext(ParseRollout(api::OrEmpty(spec.rollout), policy), "rollout");
  error.Update(ParseRemovalLimit(spec.removal_limit, policy));
  if (spec.drain) error.Update(ParseDrain(*spec.drain, policy));
  error.Update(WithContext(ParseRotation(spec.amqp_user, "", policy), "amqpUser"));
  for (const set_api::FurtherUser& user : spec.amqp_users) {
    error.Update(WithContext(ParseRotation(user.spec, user.as, policy),
                             absl::StrCat("amqpUsers[", user.as, "].spec")));
  }
  if (!error.ok()) policy.error = WithReason(error, kInvalidSpec);
  return policy;
}

Policy Policy::Of(const v1::SetState& set) {
  const absl::StatusOr<Json> spec = ParseJson(set.spec());
  if (!spec.ok()) return {.error = WithReason(WithContext(spec.status(), "spec"), kInvalidSpec)};
  Policy policy = Of(api::Parse<set_api::Spec>(*spec));
  if (set.namespace_terminating()) {
    policy.drain_before_update = policy.drain_before_removal = policy.drain_before_eviction = false;
  }
  return policy;
}

int Policy::RemovalLimit(int fleet) const {
  if (removal_limit) return removal_limit->RoundedDown(fleet);
  const int under_half = (fleet - 1) / 2;
  return std::max({1, std::min(10, under_half), fleet / 4});
}

}  // namespace lockstep::nodes
