// What a node lacks, and where each change came from.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "services/nodes/node_plan.h"

namespace lockstep::nodes {

// The change that comes from the spec, its sources or its rotate annotation.
inline constexpr std::string_view kRevisionChange = "revision";

// The node's AMQPUser cannot be updated into the wanted one, or none is wanted.
bool UserMustGo(const NodePlan& plan);
bool RotationDue(NodePlan& plan);
bool UserOutdated(NodePlan& plan);

// Report.changes for a node that is outdated. Empty only if it has a turn.
std::vector<std::string> PendingChanges(NodePlan& plan);

// "TRAIT" for "TRAIT=DIGEST". Any other change is its own subject.
std::string_view SubjectOf(std::string_view change);

}  // namespace lockstep::nodes
