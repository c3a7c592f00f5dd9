// The one reason and message that sum up a set.
#pragma once

#include "lockstep/nodes/v1/fleet.pb.h"
#include "services/nodes/census.h"
#include "services/nodes/evacuations.h"
#include "services/nodes/policy.h"
#include "services/nodes/removals.h"
#include "services/nodes/rollout.h"

namespace lockstep::nodes {

// What PlanFleet has decided.
struct FleetPlan {
  Evacuations evacuations;
  Rollout rollout;
  Approval approval;
  // A rollout has started and not finished.
  bool rolling_out = false;
};

// The gravest thing that is true.
v1::Verdict Judge(const Policy& policy, const v1::PlanFleetRequest& request, const Census& census,
                  const FleetPlan& plan);

}  // namespace lockstep::nodes
