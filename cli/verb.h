// What the CLI's verbs have in common.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/kube/client.h"
#include "lib/kube/kubeconfig.h"
#include "lib/process/flags.h"

namespace lockstep::cli {

struct Verb {
  // Its subcommand.
  const Flags& flags;
  // Runs once the flags are parsed, and returns the exit code. An error is printed for it.
  std::function<absl::StatusOr<int>()> run;
  int error_exit_code = 1;
};

// Each adds its subcommand to `program`.
Verb ApplyVerb(Flags& program);
Verb DiffVerb(Flags& program);
Verb PlanVerb(Flags& program);
Verb RenderVerb(Flags& program);
Verb DeleteVerb(Flags& program);
Verb StatusVerb(Flags& program);
Verb ExplainVerb(Flags& program);
Verb RotateVerb(Flags& program);
Verb RevokeVerb(Flags& program);
Verb HoldVerb(Flags& program);
Verb RolloutVerb(Flags& program);
Verb ApproveVerb(Flags& program);
Verb CompletionVerb(Flags& program);

struct Cluster {
  kube::Client client;
  // From --namespace, or else the context.
  std::string ns;
};

// The flags that say which cluster to use and as whom, and --output.
struct CommonFlags {
  void AddTo(Flags& flags);
  absl::StatusOr<Cluster> Connect() const;
  bool json() const { return output == "json"; }

  kube::ConnectOptions connect;
  std::string ns;
  std::string output = "text";
  // What --output may be.
  std::vector<std::string> formats = {"text", "json"};
};

// Prints to standard output, indented.
void PrintJson(const Json& value);

}  // namespace lockstep::cli
