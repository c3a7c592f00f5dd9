// Whose turn it is to be updated.
#pragma once

#include <string>
#include <vector>

#include "absl/time/time.h"
#include "lockstep/nodes/v1/fleet.pb.h"
#include "services/nodes/census.h"
#include "services/nodes/evacuations.h"
#include "services/nodes/policy.h"

namespace lockstep::nodes {

struct Rollout {
  std::vector<std::string> turns;
  // Updated nodes whose failure halts it.
  std::vector<std::string> failed;
  // Some node waits for a soak whose canaries are all chosen, and these are the canaries.
  bool soaking = false;
  std::vector<std::string> canaries;
  // When the next canary will have soaked, if it stays Ready.
  absl::Time next_soak_end = absl::InfiniteFuture();
  // Some node is left waiting while no window is open, and when the next one opens.
  bool waits_for_window = false;
  absl::Time next_window = absl::InfiniteFuture();
};

// Grants turns within the budgets, soaks and windows, and notes in `record` what the next plan
// needs.
//
// A node uses up budget while it is unavailable, drained or has a turn. Replacing the pod of such a
// node costs nothing more, which is how a fix or revert gets through. A skipped node uses none,
// unless this rollout had updated it first.
//
// A node that fails after this rollout has updated it halts the rollout, and gets the next change
// at once, even during a pause. A node that was failing before is sick. It halts nothing, is no
// canary, and never uses up the last unit of a budget.
Rollout PlanRollout(const Policy& policy, const v1::PlanFleetRequest& request, const Census& census,
                    const Evacuations& evacuations, v1::FleetRecord& record);

}  // namespace lockstep::nodes
