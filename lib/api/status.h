// What the status of all four kinds has, beside the fields of lib/api/types.h.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "lib/base/json.h"

namespace lockstep::api {

struct Condition {
  std::string type;
  bool status = false;
  std::string reason;
  std::string message;
  // Its observedGeneration and lastTransitionTime.
  int64_t generation = 0;
  absl::Time since = absl::UnixEpoch();

  bool operator==(const Condition&) const = default;
};

struct CommonStatus {
  std::optional<int64_t> observed_generation;
  std::vector<Condition> conditions;
};
void Read(const Json& json, CommonStatus& value);
Json ToJson(const CommonStatus& value);

}  // namespace lockstep::api
