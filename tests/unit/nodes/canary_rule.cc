#include "tests/unit/nodes/canary_rule.h"

#include <algorithm>

namespace lockstep::nodes {

void CanaryRule::Observe(const std::vector<Node>& nodes, int canaries, absl::Duration soak,
                         absl::Time now) {
  for (const Node& node : nodes) {
    for (const std::string& change : node.changes) changes_[change];
  }
  for (auto& [name, change] : changes_) {
    if (change.soaked) continue;
    std::map<std::string, absl::Time> holders;
    int soaked = 0;
    for (const Node& node : nodes) {
      if (!node.changes.contains(name)) continue;
      const absl::Time since = change.holders.try_emplace(node.name, now).first->second;
      holders[node.name] = since;
      if (node.ready_since && std::max(since, *node.ready_since) + soak <= now) ++soaked;
    }
    change.holders = std::move(holders);
    std::erase_if(change.risked, [&](const auto& node) { return !change.holders.contains(node); });
    change.soaked = soaked >= canaries;
  }
}

bool CanaryRule::Allows(const std::string& node, const std::string& change, int canaries) {
  Change& known = changes_[change];
  known.risked.insert(node);
  return known.soaked || std::ssize(known.risked) <= canaries;
}

}  // namespace lockstep::nodes
