#include "lib/process/flags.h"

#include <CLI/CLI.hpp>

#include "absl/strings/ascii.h"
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

}  // namespace lockstep
