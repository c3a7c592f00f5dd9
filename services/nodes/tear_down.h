// Taking a set off a node, backwards: pod, saved pod, broker user, configs, drain Job.
#pragma once

#include "services/nodes/node_plan.h"

namespace lockstep::nodes {

// For a node that is `gone` or revoked, or whose set is being deleted. It needs no admission.
void Depart(NodePlan& plan, bool gone);

// For a node that no longer fits. It waits for PlanFleet() to admit its removal.
void Leave(NodePlan& plan);

}  // namespace lockstep::nodes
