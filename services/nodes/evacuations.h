// Whose turn it is to be drained for a cordon.
#pragma once

#include <string>
#include <vector>

#include "lockstep/nodes/v1/fleet.pb.h"
#include "services/nodes/census.h"
#include "services/nodes/policy.h"

namespace lockstep::nodes {

// It points into the census's request.
struct Evacuations {
  std::vector<std::string> turns;
  // The cordoned nodes that use up the budgets, with those that get a turn now.
  std::vector<const v1::Report*> out_of_service;
  // The cordoned nodes for which the budgets have no room.
  std::vector<std::string> waiting;
};

// A set that never asked to drain before evictions comes to do so by an upgrade, which must start
// no Job. This keeps FleetRecord.cordoned_before for that.
void NoteEarlierCordons(const Policy& policy, const Census& census, v1::FleetRecord& record);

// A person has asked for these drains, so they go before updates, and wait for no soak, window,
// pause or halt. A node keeps its share of the budgets until it is uncordoned, so cordoning a whole
// fleet does not drain it.
Evacuations PlanEvacuations(const Policy& policy, const Census& census,
                            const v1::FleetRecord& record);

}  // namespace lockstep::nodes
