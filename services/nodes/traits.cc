#include "services/nodes/traits.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "lib/base/crypto.h"
#include "lib/jinja/template.h"

namespace lockstep::nodes {

NodeMentions::NodeMentions(const api::configured_daemon_set::Spec& spec) {
  const bool is_jinja2 = spec.template_syntax == api::configured_daemon_set::kJinja2;
  const jinja::Dialect dialect = is_jinja2 ? jinja::Dialect::kAnsible : jinja::Dialect::kPlain;
  for (const auto& config : spec.configs) {
    for (const auto& [name, text] : config.files) Add(text, dialect);
  }
  for (const auto& [name, text] : spec.partials) Add(text, dialect);
  if (is_jinja2) AddStringsOf(spec.values);
}

void NodeMentions::Add(std::string_view text, jinja::Dialect dialect) {
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    if (absl::StrContains(line, '{')) absl::StrAppend(&lines_, line, "\n");
  }
  words_.merge(jinja::Words(text, dialect));
}

void NodeMentions::AddStringsOf(const Json& values) {
  if (values.is_string()) words_.insert(AsString(values));
  if (!values.is_structured()) return;
  for (const Json& member : values) AddStringsOf(member);
}

bool NodeMentions::Has(const std::string& word) const {
  return words_.contains(word) || absl::StrContains(lines_, word);
}

StringMap NodeMentions::TraitsOf(const Json& node) const {
  StringMap traits;
  for (const char* section : {"labels", "annotations", "addresses"}) {
    if (!Has(section)) continue;
    for (const auto& [key, value] : At(node, section).items()) {
      if (!Has(key)) continue;
      traits[absl::StrCat("node.", section, ".", key)] = ShortHash(AsString(value));
    }
  }
  return traits;
}

}  // namespace lockstep::nodes
