// The promise of rollout.canary, checked from what nodes run and not from what the planner records.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/time/time.h"

namespace lockstep::nodes {

// A change is a value from any source, such as "config=v2" or "rights=r3".
class CanaryRule {
 public:
  struct Node {
    std::string name;
    std::set<std::string> changes;
    // Empty unless its pod is Ready.
    std::optional<absl::Time> ready_since;
  };

  // Notes which soaks have ended. `nodes` are those that the set can update.
  void Observe(const std::vector<Node>& nodes, int canaries, absl::Duration soak, absl::Time now);

  // `node`, which was healthy, is given `change`. False if that is one node too many.
  bool Allows(const std::string& node, const std::string& change, int canaries);

 private:
  struct Change {
    // Since when each node has had it.
    std::map<std::string, absl::Time> holders;
    // Those of them that were healthy when they got it.
    std::set<std::string> risked;
    bool soaked = false;
  };

  std::map<std::string, Change> changes_;
};

}  // namespace lockstep::nodes
