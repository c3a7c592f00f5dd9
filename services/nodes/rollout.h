// Whose turn it is to be updated.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "lockstep/nodes/v1/fleet.pb.h"
#include "services/nodes/census.h"
#include "services/nodes/policy.h"

namespace lockstep::nodes {

struct Rollout {
  std::vector<std::string> turns;
  // Updated nodes whose failure halts it.
  std::vector<std::string> failed;
  // All the canaries are chosen, and the rest wait for them.
  bool soaking = false;
  // When the canaries will have soaked, if they stay Ready.
  std::optional<absl::Time> soaked_at;
};

// Grants turns within the budgets, and notes in `record` when a rollout begins and ends.
//
// A node uses up budget while it is unavailable, drained or has a turn. Replacing the pod of such a
// node costs nothing more, which is how a fix or revert gets through. A skipped node uses none,
// unless this rollout had updated it first.
Rollout PlanRollout(const Policy& policy, const v1::PlanFleetRequest& request, const Census& census,
                    v1::FleetRecord& record);

}  // namespace lockstep::nodes
