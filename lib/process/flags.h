#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace lockstep {

// A command line. It wraps CLI11, which is slow to compile, so that only one file includes it.
// Targets keep their value as the default, and must outlive Parse().
class Flags {
 public:
  // With `from_environment`, each flag such as --log-level is also read from LOCKSTEP_LOG_LEVEL.
  Flags(const std::string& program, const std::string& description, bool from_environment);
  ~Flags();

  // `names` is "--flag", "-f,--flag", or a bare word for a positional argument. A bool is set by
  // --flag or --flag=true|false. A list may be repeated.
  Flags& Add(const std::string& names, std::string& target, const std::string& help);
  Flags& Add(const std::string& names, int& target, const std::string& help);
  Flags& Add(const std::string& names, bool& target, const std::string& help);
  Flags& Add(const std::string& names, std::vector<std::string>& target, const std::string& help);

  // These refine the flag that was added last.
  Flags& Required();
  Flags& OneOf(const std::vector<std::string>& choices);
  Flags& CommaSeparated();

  // The user must give at least one of these flags, which have been added.
  Flags& NeedsOneOf(const std::vector<std::string>& names);

  // Text for the end of --help, such as examples.
  Flags& Footer(const std::string& text);

  // A subcommand, owned by this object. Once there is one, the user must choose one.
  Flags& Command(const std::string& name, const std::string& description);
  bool chosen() const;

  // Returns an exit code if the program should end now: 0 after --help or --version, 2 after it
  // printed a usage error.
  std::optional<int> Parse(int argc, const char* const* argv);

  // The subcommands, flags or choices that the last of `words` may be the start of. Empty where it
  // is free text. REQUIRES: `words` is not empty.
  std::vector<std::string> Complete(const std::vector<std::string>& words) const;

 private:
  explicit Flags(CLI::App* command);
  Flags& Added(CLI::Option* option);

  std::unique_ptr<CLI::App> root_;
  CLI::App* app_;
  CLI::Option* last_ = nullptr;
  bool from_environment_ = false;
  std::vector<std::unique_ptr<Flags>> commands_;
  std::map<const CLI::Option*, std::vector<std::string>> choices_;
};

}  // namespace lockstep
