// Describes a batch of nodes to the services, and gathers their decisions. It writes nothing.
#pragma once

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "gateway/daemonset/children.h"
#include "gateway/daemonset/deciders.h"
#include "gateway/daemonset/inputs.h"
#include "gateway/daemonset/ledger.h"
#include "gateway/daemonset/successor.h"

namespace lockstep::gateway::daemonset {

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
                                   const Ledger& ledger, std::vector<Children> nodes,
                                   const nodes::v1::Revision& revision, absl::Time now);

}  // namespace lockstep::gateway::daemonset
