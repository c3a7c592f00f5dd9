#include "gateway/core/conditions.h"

#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/base/time.h"

namespace lockstep::gateway {
namespace {
constexpr size_t kMaxMessageBytes = 2048;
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
  conditions.insert(conditions.end(), health.others.begin(), health.others.end());

  fields["observedGeneration"] = generation;
  Json& list = fields["conditions"] = Json::array();
  for (const Condition& condition : conditions) {
    const char* const status = condition.status ? "True" : "False";
    const Json& old = FindCondition(previous, condition.type);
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

const Json& FindCondition(const Json& status, std::string_view type) {
  static const Json none;
  for (const Json& condition : At(status, "conditions")) {
    if (StringAt(condition, "type") == type) return condition;
  }
  return none;
}

}  // namespace lockstep::gateway
