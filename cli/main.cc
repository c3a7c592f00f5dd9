// lockstep: the command line, also installed as kubectl-lockstep.

#include <iostream>

#include "cli/verb.h"
#include "lib/base/version.h"

namespace lockstep::cli {
namespace {

Verb VersionVerb(Flags& program) {
  const auto output = std::make_shared<std::string>("text");
  Flags& flags = program.Command("version", "Print the version of this program");
  flags.Add("-o,--output", *output, "The format of the output").OneOf({"text", "json"});
  return {flags, [output] {
            if (*output == "json") {
              PrintJson({{"version", Version()}});
            } else {
              std::cout << "lockstep " << Version() << '\n';
            }
            return 0;
          }};
}

int Main(int argc, const char* const* argv) {
  Flags program("lockstep", "Keeps broker users, immutable config and pods in step.",
                /*from_environment=*/false);
  const Verb verbs[] = {
      ApplyVerb(program),      DiffVerb(program),    PlanVerb(program),    RenderVerb(program),
      DeleteVerb(program),     StatusVerb(program),  ExplainVerb(program), RolloutVerb(program),
      RotateVerb(program),     RevokeVerb(program),  HoldVerb(program),    ApproveVerb(program),
      CompletionVerb(program), VersionVerb(program),
  };
  // The scripts of `lockstep completion` call this.
  if (argc > 2 && argv[1] == std::string_view("__complete")) {
    for (const std::string& word : program.Complete({argv + 2, argv + argc}))
      std::cout << word << '\n';
    return 0;
  }
  if (const std::optional<int> code = program.Parse(argc, argv)) return *code;
  const Verb& verb =
      *std::ranges::find_if(verbs, [](const Verb& each) { return each.flags.chosen(); });
  const absl::StatusOr<int> code = verb.run();
  if (code.ok()) return *code;
  std::cerr << "error: " << code.status().message() << '\n';
  return verb.error_exit_code;
}

}  // namespace
}  // namespace lockstep::cli

int main(int argc, char** argv) { return lockstep::cli::Main(argc, argv); }
