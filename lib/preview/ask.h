// The second step of a reconcile: asks the services what a batch of nodes should have, and what to
// do next on each. It writes nothing, so the CLI previews a node with the same code.
#pragma once

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "lib/preview/children.h"
#include "lib/preview/deciders.h"
#include "lib/preview/inputs.h"
#include "lib/preview/node_plan_cache.h"
#include "lib/preview/successor.h"

namespace lockstep::preview {

struct Assessment {
  Children children;
  nodes::v1::Placement placement;
  Successor successor;
  nodes::v1::Step step;
  // For ACTION_COLLECT_CONFIGS.
  std::vector<Version> collectable;
};

struct Assessments {
  // In the order given.
  std::vector<Assessment> nodes;
  // What is wrong with the spec.
  absl::Status spec_error;
};

// `revision` is the least recent inventory that will do. With no nodes, it only checks the spec.
absl::StatusOr<Assessments> Assess(const Deciders& deciders, const Inputs& inputs,
                                   const NodePlanCache& plans, std::vector<Children> nodes,
                                   const nodes::v1::Revision& revision, absl::Time now);

}  // namespace lockstep::preview
