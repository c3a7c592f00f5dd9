// The controllers and pods that run the same agent as a set, and are not its own.
#pragma once

#include <string>
#include <vector>

#include "lib/preview/caches.h"
#include "lockstep/nodes/v1/placement.pb.h"

namespace lockstep::preview {

// Whether the pod has to be gone before the set's own starts on its node: takeOver selects it, or
// it belongs to a DaemonSet whose selector matches the set's pods.
bool IsForeign(const Caches& caches, const view::ConfiguredDaemonSet& set, const view::Pod& pod);

// Whether takeOver selects pods with these labels.
bool TakesOver(const view::ConfiguredDaemonSet& set, const StringMap& labels);

// The controllers that may be about to start such a pod.
std::vector<nodes::v1::Rival> RivalsOf(const Caches& caches, const view::ConfiguredDaemonSet& set);

}  // namespace lockstep::preview
