#include "gateway/core/conditions.h"

#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/base/time.h"
#include "lib/manifest/state.h"

namespace lockstep::gateway {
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

Json BuildStatus(Json fields, const Health& health, int64_t generation, const Json& previous,
                 absl::Time now) {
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

  fields["observedGeneration"] = generation;
  Json& list = fields["conditions"] = Json::array();
  for (const Condition& condition : conditions) {
    const char* const status = condition.status ? "True" : "False";
    const Json& old = manifest::FindCondition(previous, condition.type);
    list.push_back({{"type", condition.type},
                    {"status", status},
                    {"reason", condition.reason},
                    {"message", Abbreviate(condition.message, kMaxMessageBytes)},
                    {"observedGeneration", generation},
                    {"lastTransitionTime", StringAt(old, "status") == status
                                               ? StringAt(old, "lastTransitionTime")
                                               : FormatTimestamp(now)}});
  }
  return fields;
}

Health ReadHealth(const Json& status) {
  using enum Health::State;
  const Json& ready = manifest::FindCondition(status, "Ready");
  Health health{.reason = StringAt(ready, "reason"), .message = StringAt(ready, "message")};
  if (StringAt(ready, "status") == "True") {
    health.state = kReady;
  } else if (manifest::IsTrue(status, "Stalled")) {
    health.state = kStalled;
  } else if (StringAt(manifest::FindCondition(status, "Reconciling"), "reason") == kRetryReason) {
    health.state = kRetrying;
  }
  return health;
}

}  // namespace lockstep::gateway
