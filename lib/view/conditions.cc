#include "lib/view/conditions.h"

#include <algorithm>

#include "lib/base/status.h"
#include "lib/base/text.h"

namespace lockstep::view {
namespace {
constexpr size_t kMaxMessageBytes = 2048;
// The reason of Reconciling after a failure, as in Flux.
constexpr const char* kRetryReason = "ProgressingWithRetry";
}  // namespace

Health Health::Of(const absl::Status& error) {
  return {.state = absl::IsInvalidArgument(error) ? State::kStalled : State::kRetrying,
          .reason = ReasonOf(error, "Error"),
          .message = std::string(error.message())};
}

const Condition& FindCondition(std::span<const Condition> conditions, std::string_view type) {
  static const Condition absent;
  const auto found = std::ranges::find(conditions, type, &Condition::type);
  return found == conditions.end() ? absent : *found;
}

std::vector<Condition> NextConditions(const Health& health, int64_t generation,
                                      std::span<const Condition> previous, absl::Time now) {
  using enum Health::State;
  const auto abnormal = [&](const char* type, bool holds) {
    return Condition{type, holds, health.reason, holds ? health.message : ""};
  };
  std::vector<Condition> conditions = {
      {"Ready", health.state == kReady, health.reason, health.message},
      abnormal("Reconciling", health.state == kProgressing || health.state == kRetrying),
      abnormal("Stalled", health.state == kStalled)};
  if (health.state == kRetrying) conditions[1].reason = kRetryReason;
  conditions.insert(conditions.end(), health.others.begin(), health.others.end());

  for (Condition& condition : conditions) {
    const Condition& old = FindCondition(previous, condition.type);
    condition.message = Abbreviate(condition.message, kMaxMessageBytes);
    condition.generation = generation;
    condition.since = !old.type.empty() && old.status == condition.status ? old.since : now;
  }
  return conditions;
}

Health ReadHealth(std::span<const Condition> conditions) {
  using enum Health::State;
  const Condition& ready = FindCondition(conditions, "Ready");
  Health health{.reason = ready.reason, .message = ready.message};
  if (ready.status) {
    health.state = kReady;
  } else if (FindCondition(conditions, "Stalled").status) {
    health.state = kStalled;
  } else if (FindCondition(conditions, "Reconciling").reason == kRetryReason) {
    health.state = kRetrying;
  }
  return health;
}

}  // namespace lockstep::view
