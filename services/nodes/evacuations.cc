#include "services/nodes/evacuations.h"

#include <algorithm>

#include "services/nodes/budget.h"

namespace lockstep::nodes {

using v1::Report;

void NoteEarlierCordons(const Policy& policy, const Census& census, v1::FleetRecord& record) {
  google::protobuf::erase_if(*record.mutable_cordoned_before(), [&](std::string_view name) {
    const Report* node = census.Find(name);
    return node == nullptr || !node->cordoned() || !policy.drains_by_default;
  });
  if (policy.drains_by_default && !record.drains_cordons()) {
    for (const Report* node : census.members) {
      if (node->wants_drain()) record.add_cordoned_before(node->node());
    }
  }
  record.set_drains_cordons(policy.drain_before_eviction);
}

Evacuations PlanEvacuations(const Policy& policy, const Census& census,
                            const v1::FleetRecord& record) {
  Budget budget(policy, census);
  // As in a rollout, drains have a budget of their own, since they are costly on any node.
  Budget drains = budget;
  const auto is_busy = [](const Report* node) { return node->drained() || node->has_turn(); };
  const auto lacks_pod = [](const Report* node) {
    return node->phase() != Report::PHASE_SKIPPED && !node->available() && !node->never_started();
  };
  // Nodes that are failing must not keep an administrator from draining any other.
  for (const Report* node : census.members) {
    if (!is_busy(node) && lacks_pod(node) && IsDown(*node)) budget.SpendAllButTheLast(*node);
  }
  Evacuations evacuations;
  for (const Report* node : census.members) {
    if (is_busy(node)) drains.Spend(*node);
    if (is_busy(node) || (lacks_pod(node) && !IsDown(*node))) budget.Spend(*node);
    if (is_busy(node) && node->cordoned() && node->phase() == Report::PHASE_SKIPPED) {
      evacuations.out_of_service.push_back(node);
    }
  }
  for (const Report* node : census.members) {
    const bool is_exempt = std::ranges::count(record.cordoned_before(), node->node()) > 0;
    if (!node->wants_drain() || node->has_turn() || is_exempt) continue;
    if (!drains.Allows(*node) || (node->available() && !budget.Allows(*node))) {
      evacuations.waiting.push_back(node->node());
      continue;
    }
    drains.Spend(*node);
    budget.Spend(*node);
    evacuations.turns.push_back(node->node());
    evacuations.out_of_service.push_back(node);
  }
  return evacuations;
}

}  // namespace lockstep::nodes
