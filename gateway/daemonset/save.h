// Keeps a node's saved pod, and the annotations of its running pod, in step with what the node
// runs. Thread-safe.
#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "gateway/daemonset/observe.h"
#include "lib/preview/ask.h"
#include "lib/preview/saved_pod.h"

namespace lockstep::gateway::daemonset {

// The node's successor, which it runs or has just been given.
preview::SavedPod SaveSuccessor(const preview::Inputs& inputs, const preview::Assessment& node);

// Whether SaveExistingPod() has anything to do. No I/O.
bool NeedsSaving(const preview::Inputs& inputs, const preview::Assessment& node);

// The pod that the node had when it was assessed. If that cannot be rendered any more and was never
// saved, it is read from the API server. Also corrects the pod's annotation lockstep.dev/holds,
// and adds the one for the cluster autoscaler.
absl::StatusOr<preview::SavedPod> SaveExistingPod(const Observer& observer,
                                                  const preview::Inputs& inputs,
                                                  const preview::Assessment& node);

}  // namespace lockstep::gateway::daemonset
