// How far a ConfiguredDaemonSet has come, as `status` and `rollout status` show it.
#pragma once

#include <string>
#include <string_view>

#include "lib/view/conditions.h"
#include "lib/view/resources.h"

namespace lockstep::cli {

// Progressing, with the reason Pending, until the gateway has reported on the last edit.
view::Health HealthOf(const view::ConfiguredDaemonSet& set);

struct Summary {
  static Summary Of(const view::ConfiguredDaemonSet& set);
  bool operator==(const Summary&) const = default;

  // One entry of `status -o json`, without its nodes.
  Json ToJson() const;
  // The time, `name`, a bar and the status, on one line.
  std::string ProgressLine(std::string_view name) const;

  kube::Key key;
  bool healthy = false;
  std::string reason;
  std::string message;
  // Every count is set, and so is the list of problems.
  view::ConfiguredDaemonSet::Status status;
  api::List<std::string> revoked_nodes;
};

}  // namespace lockstep::cli
