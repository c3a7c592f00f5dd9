#include "services/nodes/traits.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "lib/base/crypto.h"

namespace lockstep::nodes {

NodeMentions::NodeMentions(const api::List<api::configured_daemon_set::Config>& configs) {
  for (const auto& config : configs) {
    for (const auto& [name, text] : config.files) {
      for (const std::string_view line : absl::StrSplit(text, '\n')) {
        if (absl::StrContains(line, '{')) absl::StrAppend(&lines_, line, "\n");
      }
    }
  }
}

StringMap NodeMentions::TraitsOf(const Json& node) const {
  StringMap traits;
  for (const char* section : {"labels", "annotations", "addresses"}) {
    if (!absl::StrContains(lines_, section)) continue;
    for (const auto& [key, value] : At(node, section).items()) {
      if (!absl::StrContains(lines_, key)) continue;
      traits[absl::StrCat("node.", section, ".", key)] = ShortHash(AsString(value));
    }
  }
  return traits;
}

}  // namespace lockstep::nodes
