#include "lib/view/conditions.h"

#include <algorithm>

#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/base/time.h"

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

std::vector<Condition> ReadConditions(const Json& status) {
  std::vector<Condition> conditions;
  conditions.reserve(At(status, "conditions").size());
  for (const Json& entry : At(status, "conditions")) {
    conditions.push_back(
        {.type = StringAt(entry, "type"),
         .status = StringAt(entry, "status") == "True",
         .reason = StringAt(entry, "reason"),
         .message = StringAt(entry, "message"),
         .generation = IntAt(entry, "observedGeneration").value_or(0),
         .since =
             ParseTimestamp(StringAt(entry, "lastTransitionTime")).value_or(absl::UnixEpoch())});
  }
  return conditions;
}

Json ToJson(std::span<const Condition> conditions) {
  Json list = Json::array();
  for (const Condition& condition : conditions) {
    list.push_back({{"type", condition.type},
                    {"status", condition.status ? "True" : "False"},
                    {"reason", condition.reason},
                    {"message", condition.message},
                    {"observedGeneration", condition.generation},
                    {"lastTransitionTime", FormatTimestamp(condition.since)}});
  }
  return list;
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
