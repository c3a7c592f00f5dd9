// Giving a node what it should have, forwards: broker users, proven logins, resources,
// configs, pod.
#pragma once

#include "services/nodes/node_plan.h"

namespace lockstep::nodes {

// For a node where a new pod can start. A change to a node that has had a pod waits for a turn.
void Serve(NodePlan& plan);

// For a node that is down or tainted. It keeps what it has, and gets no change.
void Skip(NodePlan& plan);

// For a node in heldNodes. It keeps what it has even if it no longer fits, and gets a lost pod
// back.
void Hold(NodePlan& plan);

// For a node whose successor cannot be worked out. It keeps its pod, and gets it back if it is
// lost.
void Block(NodePlan& plan, const common::v1::Error& error);

}  // namespace lockstep::nodes
