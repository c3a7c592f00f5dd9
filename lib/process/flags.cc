#include "lib/process/flags.h"

#include <CLI/CLI.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "lib/base/version.h"

namespace lockstep {

Flags::Flags(const std::string& program, const std::string& description, bool from_environment)
    : root_(std::make_unique<CLI::App>(description, program)),
      app_(root_.get()),
      from_environment_(from_environment) {
  app_->set_version_flag("--version", std::string(Version()));
  app_->get_formatter()->enable_footer_formatting(false);
}

Flags::Flags(CLI::App* command) : app_(command) {}

Flags::~Flags() = default;

Flags& Flags::Add(const std::string& names, std::string& target, const std::string& help) {
  return Added(app_->add_option(names, target, help)->capture_default_str()->take_last());
}

Flags& Flags::Add(const std::string& names, int& target, const std::string& help) {
  return Added(app_->add_option(names, target, help)->capture_default_str()->take_last());
}

Flags& Flags::Add(const std::string& names, bool& target, const std::string& help) {
  return Added(app_->add_flag(names, target, help));
}

Flags& Flags::Add(const std::string& names, std::vector<std::string>& target,
                  const std::string& help) {
  return Added(app_->add_option(names, target, help)->allow_extra_args(!names.starts_with('-')));
}

Flags& Flags::Added(CLI::Option* option) {
  last_ = option;
  if (from_environment_ && !option->get_lnames().empty()) {
    option->envname("LOCKSTEP_" + absl::AsciiStrToUpper(absl::StrReplaceAll(
                                      option->get_lnames().front(), {{"-", "_"}})));
  }
  return *this;
}

Flags& Flags::Required() {
  last_->required();
  return *this;
}

Flags& Flags::OneOf(const std::vector<std::string>& choices) {
  last_->check(CLI::IsMember(choices));
  choices_[last_] = choices;
  return *this;
}

Flags& Flags::NeedsOneOf(const std::vector<std::string>& names) {
  app_->callback([app = app_, names] {
    if (std::ranges::any_of(names, [&](const std::string& name) { return app->count(name) > 0; }))
      return;
    throw CLI::RequiredError(absl::StrJoin(names, " or "));
  });
  return *this;
}

Flags& Flags::CommaSeparated() {
  last_->delimiter(',')->take_all();
  return *this;
}

Flags& Flags::Footer(const std::string& text) {
  app_->footer(text);
  return *this;
}

Flags& Flags::Command(const std::string& name, const std::string& description) {
  app_->require_subcommand(1);
  commands_.emplace_back(new Flags(app_->add_subcommand(name, description)));
  return *commands_.back();
}

bool Flags::chosen() const { return app_->parsed(); }

std::optional<int> Flags::Parse(int argc, const char* const* argv) {
  try {
    app_->parse(argc, argv);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    if (const std::vector<std::string> unknown = app_->remaining();
        error.get_exit_code() != 0 && !commands_.empty() && !unknown.empty() &&
        app_->get_subcommands().empty()) {
      app_->exit(CLI::ParseError("There is no command \"" + unknown.front() + "\"", 2));
      return 2;
    }
    return app_->exit(error) == 0 ? 0 : 2;
  }
}

std::vector<std::string> Flags::Complete(const std::vector<std::string>& words) const {
  std::vector<std::string> candidates;
  for (const auto& command : commands_) {
    const std::string& name = command->app_->get_name();
    if (words.size() > 1 && words[0] == name)
      return command->Complete({words.begin() + 1, words.end()});
    candidates.push_back(name);
  }
  const std::string previous = words.size() > 1 ? words[words.size() - 2] : "";
  const CLI::Option* flag =
      previous.starts_with('-') ? app_->get_option_no_throw(previous) : nullptr;
  const bool is_value = flag != nullptr && flag->get_items_expected_max() > 0;
  const bool is_flag = !is_value && words.back().starts_with('-');
  for (const CLI::Option* option : app_->get_options()) {
    if (is_flag && !option->get_lnames().empty())
      candidates.push_back("--" + option->get_lnames()[0]);
    const auto choices = choices_.find(option);
    if (choices != choices_.end() && (is_value ? option == flag : option->get_positional())) {
      candidates.insert(candidates.end(), choices->second.begin(), choices->second.end());
    }
  }
  std::erase_if(candidates,
                [&](const std::string& each) { return !each.starts_with(words.back()); });
  return candidates;
}

}  // namespace lockstep
