// Which removals may go ahead, and what waits for a person's approval.
#pragma once

#include <string>
#include <vector>

#include "absl/time/time.h"
#include "lockstep/nodes/v1/fleet.pb.h"
#include "services/nodes/census.h"
#include "services/nodes/policy.h"

namespace lockstep::nodes {

struct Approval {
  // Empty if nothing waits.
  std::string token;
  // Nodes whose removal would pass the limit, and nodes whose drain did not succeed.
  std::vector<std::string> removals;
  std::vector<std::string> drains;
  // Those of `removals` whose pod Kubernetes has evicted already.
  std::vector<std::string> evicted;
  int limit = 0;
  int removed_lately = 0;
  // When the oldest of those stops counting.
  absl::Time relaxes_at = absl::InfiniteFuture();
};

// Admits removals and waives drains, by writing them into `record`. Returns what still waits.
Approval AdmitRemovals(const Policy& policy, const v1::PlanFleetRequest& request,
                       const Census& census, v1::FleetRecord& record);

}  // namespace lockstep::nodes
