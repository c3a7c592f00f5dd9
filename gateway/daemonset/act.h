#pragma once

#include "gateway/daemonset/assess.h"
#include "gateway/daemonset/config_users.h"
#include "gateway/daemonset/inputs.h"
#include "gateway/daemonset/node.h"
#include "gateway/daemonset/world.h"

namespace lockstep::gateway::daemonset {

// What the steps of one batch share.
struct Batch {
  const World& world;
  const Deciders& deciders;
  const Inputs& inputs;
  const Ledger& ledger;
  ConfigUsers& config_users;
};

// Carries out one node's step, and returns how it failed, which is empty if it did not. ABORTED
// means that the plan was out of date. `planned_with` is the cached Node, or null, from before the
// plan was asked for. Thread-safe.
nodes::v1::Failure Act(const Batch& batch, const Assessment& node, const Node* planned_with);

}  // namespace lockstep::gateway::daemonset
