// The PodDisruptionBudget by which the eviction API refuses a set's pods until their node is
// drained.
#pragma once

#include "absl/status/status.h"
#include "gateway/daemonset/observe.h"

namespace lockstep::gateway::daemonset {

// Creates, repairs or deletes it. Thread-safe.
absl::Status KeepDisruptionBudget(const Observer& observer, const view::ConfiguredDaemonSet& set,
                                  bool wanted);

}  // namespace lockstep::gateway::daemonset
