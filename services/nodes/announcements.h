// The Events that say when a rollout starts, and why, and when it ends.
#pragma once

#include <vector>

#include "lockstep/nodes/v1/fleet.pb.h"
#include "services/nodes/census.h"
#include "services/nodes/policy.h"

namespace lockstep::nodes {

// Opens or closes the record's announcement, and returns an Event for each. A rollout lasts until
// the last node that it updated is available.
std::vector<v1::Event> Announce(const Policy& policy, const v1::PlanFleetRequest& request,
                                const Census& census, v1::FleetRecord& record);

}  // namespace lockstep::nodes
