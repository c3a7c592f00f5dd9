// `lockstep completion`. The scripts ask the program itself what may come next, so they stay right
// when it is upgraded.
#include <iostream>

#include "cli/verb.h"

namespace lockstep::cli {
namespace {

// In both, the shell completes file names if there is no answer.
constexpr std::string_view kBash = R"sh(_lockstep() {
  mapfile -t COMPREPLY < <("$1" __complete "${COMP_WORDS[@]:1:COMP_CWORD-1}" "$2" 2>/dev/null)
}
complete -o default -F _lockstep lockstep
)sh";

constexpr std::string_view kZsh = R"sh(#compdef lockstep
_lockstep() {
  local -a answers=(${(f)"$("${words[1]}" __complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( ${#answers} )); then compadd -a answers; else _files; fi
}
if [[ ${funcstack[1]} == _lockstep ]]; then _lockstep "$@"; else compdef _lockstep lockstep; fi
)sh";

}  // namespace

Verb CompletionVerb(Flags& program) {
  const auto shell = std::make_shared<std::string>();
  Flags& flags = program.Command("completion", "Print a script that completes commands and flags");
  flags.Add("shell", *shell, "The shell that is to read it").OneOf({"bash", "zsh"}).Required();
  flags.Footer(R"(Examples:
  source <(lockstep completion bash)
  lockstep completion zsh > "${fpath[1]}/_lockstep")");
  return {flags, [shell] {
            std::cout << (*shell == "bash" ? kBash : kZsh);
            return 0;
          }};
}

}  // namespace lockstep::cli
