// What has to be ready before a node's pod starts: its broker users and its nodeResources.
#pragma once

#include <string>

#include "services/nodes/node_plan.h"

namespace lockstep::nodes {

// For a message, such as "its broker user notify".
std::string NameOf(const v1::Prerequisite& prerequisite);

// Whether the set has asked for a new credential that this user does not have, and whether its
// credential has reached the age of rotation.every.
bool RotationAsked(const NodePlan& plan, const v1::Prerequisite& user);
bool CredentialAged(NodePlan& plan, const v1::Prerequisite& user);

// Whether some prerequisite needs a change that has to wait for the node's turn.
bool PrerequisitesOutdated(NodePlan& plan);
// Whether such a change gives the node a new credential, and so a new pod.
bool RotationDue(NodePlan& plan);

// A prerequisite that someone has deleted cannot be made again until the pod has let go of it. Null
// if there is none.
const v1::Prerequisite* BeingReplaced(const NodePlan& plan);

// Whether all of them are ready, and the pod could be rendered.
bool PrerequisitesReady(const NodePlan& plan);
// Whether one of them has trouble, or a source is missing.
bool PrerequisitesInTrouble(const NodePlan& plan);
// Whether the node will get no pod until a person acts, as far as anyone can tell.
bool PrerequisitesStuck(NodePlan& plan);
// Whether the node's turn has changed one that is not ready yet, and may still become so.
bool ChangeIsBeingProven(NodePlan& plan);
// Whether the node's own resources may be about to make the source that is missing.
bool SourceIsOnItsWay(NodePlan& plan);

// Waits for the first one that is not ready and needs no change, and says whether there is one.
bool WaitsForUnchanged(NodePlan& plan);

// Moves them all toward the wanted ones, and says whether they are there.
bool SettlePrerequisites(NodePlan& plan);

// Deletes what the spec no longer has. REQUIRES: the node's pod is the wanted one.
void DropUnwanted(NodePlan& plan);

// Deletes them all, and says whether they have gone. Each goes by itself, so a broker that is down
// keeps only its own user.
bool DeletePrerequisites(NodePlan& plan);

// Ends the node's logins, and deletes its resources, without waiting for its pod.
void RevokeUsers(NodePlan& plan);
void DeleteResources(NodePlan& plan);

}  // namespace lockstep::nodes
