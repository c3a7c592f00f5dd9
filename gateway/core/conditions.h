// The conditions of our resources, as Flux and `kubectl wait` expect them. No I/O.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "lib/base/json.h"

namespace lockstep::gateway {

struct Condition {
  std::string type;
  bool status = false;
  std::string reason;
  std::string message;
};

// How a resource is doing. The message says what is wrong and what to do. It must not hold a time
// or anything else that varies at rest.
struct Health {
  enum class State {
    kReady,
    // On its way: Reconciling is true.
    kProgressing,
    // Something failed and will be tried again: Reconciling is true, and the Event is a warning.
    kRetrying,
    // Nothing will change until a person acts: Stalled is true.
    kStalled,
  };

  // Stalled for an error that only a change of input can end, and otherwise retrying.
  static Health Of(const absl::Status& error);

  State state = State::kProgressing;
  std::string reason;
  std::string message;
  // Conditions beside Ready, Reconciling and Stalled.
  std::vector<Condition> others = {};
};

// `fields` with observedGeneration and conditions. A condition keeps its transition time from
// `previous` while its status stays the same.
Json BuildStatus(Json fields, const Health& health, int64_t generation, const Json& previous,
                 absl::Time now);

// The inverse of BuildStatus(), without `others`. A status with no conditions is progressing.
Health ReadHealth(const Json& status);

}  // namespace lockstep::gateway
