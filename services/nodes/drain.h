// A node's drain Job, which is also the record that the drain has been done.
#pragma once

#include <string>

#include "services/nodes/node_plan.h"

namespace lockstep::nodes {

// The purpose of a drain before a node's removal. One before an update names the pod instead.
inline constexpr const char* kRemoval = "Removal";

// Moves the drain for `purpose` along, and says whether it is over.
bool Drained(NodePlan& plan, const std::string& purpose);

// Deletes the Job, if there is one.
void DropDrain(NodePlan& plan);

}  // namespace lockstep::nodes
