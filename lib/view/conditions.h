// The conditions of our resources, as Flux and `kubectl wait` expect them. No I/O.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "lib/api/status.h"

namespace lockstep::view {

using api::Condition;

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
  // Another Event tells of it, so a change to this reason needs none.
  bool announced = false;
};

// One that is absent is false, and has no type.
const Condition& FindCondition(std::span<const Condition> conditions, std::string_view type);

// A condition keeps its transition time from `previous` while its status stays the same.
std::vector<Condition> NextConditions(const Health& health, int64_t generation,
                                      std::span<const Condition> previous, absl::Time now);

// The inverse of NextConditions(), without `others`. With no conditions, it is progressing.
Health ReadHealth(std::span<const Condition> conditions);

}  // namespace lockstep::view
