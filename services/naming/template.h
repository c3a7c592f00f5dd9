// Config templates: lib/jinja, set up for each of our two syntaxes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/jinja/template.h"
#include "lockstep/naming/v1/naming.pb.h"

namespace lockstep::naming {

// The work that one context may cost, as jinja::Template::Render() counts it. Unlike a time limit,
// this gives the same answer on a busy machine.
inline constexpr int64_t kRenderBudget = 32 << 20;

// `how_to_choose_jinja2` is what errors in the default syntax advise, such as "set ...".
jinja::Settings TemplateSettings(v1::TemplateSyntax syntax, std::string_view how_to_choose_jinja2);

// Gathers the errors of several templates, so that the user sees them all at once.
class TemplateErrors {
 public:
  void Add(const absl::Status& status);

  // More would not be shown.
  bool full() const { return lines_.size() > jinja::kMaxErrors; }

  // OK if there are none, and otherwise INVALID_ARGUMENT with a line for each.
  absl::Status ToStatus(std::string_view reason) const;

 private:
  std::vector<std::string> lines_;
};

}  // namespace lockstep::naming
