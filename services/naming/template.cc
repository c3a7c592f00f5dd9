#include "services/naming/template.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "lib/base/status.h"
#include "lib/rpc/load.h"
#include "services/naming/template_functions.h"

namespace lockstep::naming {

jinja::Settings TemplateSettings(v1::TemplateSyntax syntax, std::string_view how_to_choose_jinja2) {
  const bool is_jinja2 = syntax == v1::TEMPLATE_SYNTAX_JINJA2;
  return {.dialect = is_jinja2 ? jinja::Dialect::kAnsible : jinja::Dialect::kPlain,
          .functions = is_jinja2 ? FunctionsOfJinja2Syntax() : FunctionsOfDefaultSyntax(),
          .how_to_choose_ansible = std::string(how_to_choose_jinja2),
          .reserve = rpc::Hold};
}

void TemplateErrors::Add(const absl::Status& status) {
  for (const std::string_view line : absl::StrSplit(status.message(), '\n', absl::SkipEmpty())) {
    // Several templates can include one partial.
    if (!full() && std::ranges::count(lines_, line) == 0) lines_.emplace_back(line);
  }
}

absl::Status TemplateErrors::ToStatus(std::string_view reason) const {
  if (lines_.empty()) return absl::OkStatus();
  std::vector<std::string> shown = lines_;
  if (full()) shown.back() = "and more";
  return WithReason(absl::InvalidArgumentError(absl::StrJoin(shown, "\n")), reason);
}

}  // namespace lockstep::naming
