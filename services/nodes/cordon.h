// A cordoned node, in a set that drains before an eviction.
#pragma once

#include "services/nodes/node_plan.h"

namespace lockstep::nodes {

// Runs the drain Job in the node's turn, and then lets the pod be evicted. Until then a lost pod
// returns, since the Job may need it. Afterwards none starts.
void Evacuate(NodePlan& plan);

// For a node that is not cordoned: undoes what Evacuate() did, so that the next cordon drains
// again.
void EndEvacuation(NodePlan& plan);

}  // namespace lockstep::nodes
