// A node's drain Job, which is also the record that the drain has been done.
#pragma once

#include <string>

#include "services/nodes/node_plan.h"

namespace lockstep::nodes {

// The purposes of a drain. One before an update is good for that pod alone.
inline constexpr const char* kRemoval = "Removal";
inline constexpr const char* kEviction = "Eviction";
inline std::string UpdatePurpose(const NodePlan& plan) { return "Update/" + plan.pod.uid(); }

// Moves the drain for `purpose` along, and says whether it is over.
bool Drained(NodePlan& plan, const std::string& purpose);

// Deletes the Job, if there is one.
void DropDrain(NodePlan& plan);

}  // namespace lockstep::nodes
