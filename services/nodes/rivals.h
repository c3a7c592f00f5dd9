// Other controllers' pods that run the same agent. A node never gets the set's pod beside one.
#pragma once

#include "services/nodes/node_plan.h"

namespace lockstep::nodes {

// Whether the node has such a pod, or a controller that would start one.
bool HasRival(const NodePlan& plan);

// Raises the problem if the set may not replace those pods yet, and says whether that is so.
bool RaiseRival(NodePlan& plan);

}  // namespace lockstep::nodes
