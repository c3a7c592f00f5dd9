// What a set's configs read of a Node. A node's own edits reach its pod through these, and through
// the overrides that it matches, so each of them is a change with its own canaries.
#pragma once

#include <string>

#include "lib/api/types.h"
#include "lib/base/json.h"

namespace lockstep::nodes {

// It searches the templates' text and does not parse them. A label that is only reached by a loop
// is missed, and its change then shares the soak called "node".
class NodeMentions {
 public:
  explicit NodeMentions(const api::List<api::configured_daemon_set::Config>& configs);

  // From a path such as "node.labels.rack" to a digest of its value. `node` is what templates see.
  StringMap TraitsOf(const Json& node) const;

 private:
  // The templates' lines that have a tag in them.
  std::string lines_;
};

}  // namespace lockstep::nodes
