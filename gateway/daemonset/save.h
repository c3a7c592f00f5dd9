// Keeps a node's saved pod, and the holds of its running pod, in step with what the node runs.
// Thread-safe.
#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "gateway/daemonset/assess.h"
#include "gateway/daemonset/saved_pod.h"
#include "gateway/daemonset/world.h"

namespace lockstep::gateway::daemonset {

// The node's successor, which it runs or has just been given.
SavedPod SaveSuccessor(const Inputs& inputs, const Assessment& node);

// Whether SaveExistingPod() has anything to do. No I/O.
bool NeedsSaving(const Inputs& inputs, const Assessment& node);

// The pod that the node had when it was assessed. If that cannot be rendered any more and was never
// saved, it is read from the API server. Also corrects the pod's annotation lockstep.dev/holds.
absl::StatusOr<SavedPod> SaveExistingPod(const World& world, const Inputs& inputs,
                                         const Assessment& node);

}  // namespace lockstep::gateway::daemonset
