// What `apply`, `diff`, `plan`, `render` and `delete` have in common: their input, set and output.
#pragma once

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "cli/verb.h"
#include "lib/apply/apply.h"

namespace lockstep::cli {

struct ManifestFlags {
  // `record` is null without --set.
  using Action = absl::FunctionRef<absl::StatusOr<apply::Report>(
      const apply::Context&, std::vector<manifest::Document>, apply::Record* record)>;

  // All but --set.
  void AddInputTo(Flags& flags);
  void AddTo(Flags& flags, const std::string& set_help);
  bool has_input() const { return !files.empty() || !kustomizations.empty(); }

  // Reads the input, connects, loads the set's record, and calls `action` with them.
  absl::StatusOr<apply::Report> Run(Action action) const;
  // Prints `text`, or with -o json the report, and then any warnings.
  void Print(const apply::Report& report, std::string_view text) const;

  CommonFlags common;
  std::vector<std::string> files;
  std::vector<std::string> kustomizations;
  bool recursive = false;
  std::string default_namespace;
  std::string set;
  std::string timeout = "5m";
  apply::Options options;
};

// With the flags that say how to apply.
struct ApplyFlags {
  void AddTo(Flags& flags);
  absl::StatusOr<apply::Report> Run(ManifestFlags::Action action);

  ManifestFlags shared;
  bool adopt = false;
  bool allow_replace = false;
  bool force_conflicts = false;
  std::vector<std::string> take_over_from;
  std::string version_grace = "10s";
};

absl::StatusOr<absl::Duration> DurationFlag(std::string_view flag, std::string_view text);

}  // namespace lockstep::cli
