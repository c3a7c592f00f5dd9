// The third step of a reconcile: makes the writes that one node's plan asks for.
#pragma once

#include "gateway/daemonset/evidence.h"
#include "gateway/daemonset/observe.h"
#include "lib/preview/ask.h"
#include "lib/preview/inputs.h"
#include "lib/preview/node.h"

namespace lockstep::gateway::daemonset {

// What the steps of one batch share.
struct Batch {
  const Observer& observer;
  const preview::Deciders& deciders;
  const preview::Inputs& inputs;
  const preview::NodePlanCache& plans;
  ConfigUsers& config_users;
};

// Carries out one node's step, and returns how it failed, which is empty if it did not. ABORTED
// means that the plan was out of date. `planned_with` is the cached Node, or null, from before the
// plan was asked for. Thread-safe.
nodes::v1::Failure ExecuteStep(const Batch& batch, const preview::Assessment& node,
                               const preview::Node* planned_with);

}  // namespace lockstep::gateway::daemonset
