// The first step of a reconcile: reads a set's inputs, and what it has on each node. It writes
// nothing, and is thread-safe.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/preview/caches.h"
#include "lib/preview/children.h"
#include "lib/preview/inputs.h"
#include "lib/preview/sources.h"

namespace lockstep::preview {

// What cannot be read becomes Inputs::source_error.
Inputs ReadInputs(const Caches& caches, const Sources& reader,
                  std::shared_ptr<const view::ConfiguredDaemonSet> set, State state);

Children ChildrenOn(const Caches& caches, const Inputs& inputs, const std::string& node,
                    std::optional<SavedPod> saved);

// The nodes for which the set has a child. A name may repeat.
std::vector<std::string> NodesWithChildren(const Caches& caches, const kube::Key& set);

// The first pod that refers to `version` and has not ended, or null.
std::shared_ptr<const view::Pod> PodUsing(const Caches& caches, const Version& version);

}  // namespace lockstep::preview
