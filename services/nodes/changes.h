// The changes that a node lacks, and its turn to get them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "services/nodes/node_plan.h"

namespace lockstep::nodes {

// The names of changes. See Report.changes.
inline constexpr const char* kRevisionChange = "revision";
inline constexpr const char* kRotationChange = "rotation";
inline constexpr const char* kCredentialChange = "credential";
inline constexpr const char* kRestartChange = "restart";
inline constexpr const char* kNodeChange = "node";

// Someone has asked for the node's pod to be replaced, even if by an equal one.
bool RestartDue(const NodePlan& plan);

// Sorted.
std::vector<std::string> PendingChanges(NodePlan& plan);

// "TRAIT" for the change "TRAIT=DIGEST", and otherwise the change itself.
std::string_view SubjectOf(std::string_view change);

// Whether the node has a turn that is good for the changes that it lacks now.
bool HasTurn(NodePlan& plan);

// Reports the node as outdated, and says whether it has a turn.
bool AskForTurn(NodePlan& plan);

}  // namespace lockstep::nodes
