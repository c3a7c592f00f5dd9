#include "lib/api/status.h"

#include "lib/base/time.h"

namespace lockstep::api {

void Read(const Json& json, CommonStatus& value) {
  value.observed_generation = IntAt(json, "observedGeneration");
  value.conditions.reserve(At(json, "conditions").size());
  for (const Json& entry : At(json, "conditions")) {
    value.conditions.push_back(
        {.type = StringAt(entry, "type"),
         .status = StringAt(entry, "status") == "True",
         .reason = StringAt(entry, "reason"),
         .message = StringAt(entry, "message"),
         .generation = IntAt(entry, "observedGeneration").value_or(0),
         .since =
             ParseTimestamp(StringAt(entry, "lastTransitionTime")).value_or(absl::UnixEpoch())});
  }
}

Json ToJson(const CommonStatus& value) {
  Json json = Json::object();
  if (value.observed_generation) json["observedGeneration"] = *value.observed_generation;
  for (const Condition& condition : value.conditions) {
    json["conditions"].push_back({{"type", condition.type},
                                  {"status", condition.status ? "True" : "False"},
                                  {"reason", condition.reason},
                                  {"message", condition.message},
                                  {"observedGeneration", condition.generation},
                                  {"lastTransitionTime", FormatTimestamp(condition.since)}});
  }
  return json;
}

}  // namespace lockstep::api
