// What a set's configs read of a Node. A node's own edits reach its pod through these, and through
// the overrides that it matches, so each of them is a change with its own canaries.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "lib/api/types.h"
#include "lib/base/json.h"
#include "lib/jinja/settings.h"

namespace lockstep::nodes {

// It searches the text of the files and partials, and does not run them. A label that is only
// reached by a loop is missed. Its change still reaches the pod, and shares the soak called "node".
class NodeMentions {
 public:
  explicit NodeMentions(const api::configured_daemon_set::Spec& spec);

  // From a path such as "node.labels.rack" to a digest of its value. `node` is what templates see.
  StringMap TraitsOf(const Json& node) const;

 private:
  void Add(std::string_view text, jinja::Dialect dialect);
  void AddStringsOf(const Json& values);
  bool Has(const std::string& word) const;

  // The templates' lines in which a tag begins.
  std::string lines_;
  // The names and strings in tags, which may go on for further lines. With the Jinja2 syntax also
  // the strings in `values`, as for `node.labels[rack_label]`.
  std::set<std::string> words_;
};

}  // namespace lockstep::nodes
