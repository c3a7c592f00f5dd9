// What will become of a node. It asks the services for the node's next step, as the gateway does,
// pretends that the step has had its turn and has gone well, and asks again.
#pragma once

#include <string>
#include <vector>

#include "cli/plan/set_view.h"
#include "lib/preview/ask.h"

namespace lockstep::cli {

enum class PodChange {
  // The node keeps its pod, or goes on having none.
  kNone,
  kAdded,
  kRestarted,
  kRemoved,
  kFailed,
  // It lacks something and will not get it for now, since it is held or down, say.
  kSkipped
};

struct Prediction {
  void Fail(const absl::Status& why);
  bool GetsNewPod() const { return change == PodChange::kAdded || change == PodChange::kRestarted; }

  PodChange change = PodChange::kNone;
  // A broker user of the node comes, keeps its name and gets other settings, or goes.
  bool user_issued = false;
  bool user_changed = false;
  bool user_retired = false;
  bool drained = false;
  // For kFailed.
  absl::Status error;
  // For kSkipped.
  std::string waiting_for;
  // Its successor has no configs or pod, since a source is only expected.
  bool awaits_source = false;
  // As the fleet's planner sees the node before its turn.
  nodes::v1::Report report;
  // With the credentials that it will have.
  preview::Assessment assessment;
};

enum class Purpose {
  kPlan,
  // Even a node that is held or down gets its users, so that it has configs to show.
  kRender
};

// One for each of `nodes`.
absl::StatusOr<std::vector<Prediction>> Predict(const SetView& set_view,
                                                std::vector<preview::Children> nodes,
                                                Purpose purpose, absl::Time now);

}  // namespace lockstep::cli
