// What `apply`, `diff` and `delete` have in common: their input, their set, and their output.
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

absl::StatusOr<absl::Duration> DurationFlag(std::string_view flag, std::string_view text);

}  // namespace lockstep::cli
