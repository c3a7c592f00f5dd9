// Running another program for its output.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "lib/base/json.h"

namespace lockstep {

struct Subprocess {
  // The program, which is looked up in PATH, and its arguments. No shell reads them.
  std::vector<std::string> arguments;
  // Added to our own environment.
  StringMap environment;
  // Whether it gets our standard input. It always gets our standard error.
  bool interactive = false;
  size_t max_output_bytes = size_t{1} << 20;
  absl::Duration time_limit = absl::Minutes(5);
};

// Returns what it printed. NOT_FOUND means that there is no such program, and UNKNOWN that it
// failed. It is killed when it passes a limit.
absl::StatusOr<std::string> OutputOf(Subprocess subprocess);

}  // namespace lockstep
