// How a node's pod is doing, and what becomes of one that has ended or is lost.
#pragma once

#include "services/nodes/node_plan.h"

namespace lockstep::nodes {

// Fills in the parts of the report that describe the pod.
void ObservePod(NodePlan& plan);

// Says why the pod is not Ready, unless the node has another problem.
void RaisePodProblem(NodePlan& plan);

// Deletes a pod that has ended, after a backoff unless `at_once`. Waits for one that is ending.
void ClearEndedPod(NodePlan& plan, bool at_once);

// Brings back the saved pod, if there is one and no pod runs. It changes nothing else.
void RestoreLostPod(NodePlan& plan);

}  // namespace lockstep::nodes
