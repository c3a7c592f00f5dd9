// How the harness fails, and how tests wait.
//
// A harness function that cannot do its job throws Failure. That ends the test, and GoogleTest
// prints the message, so a test needs no check after each step.
#pragma once

#include <source_location>
#include <stdexcept>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"

namespace lockstep::e2e {

struct Failure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Far more than anything takes, since tests share their machine. While you work on a failing test,
// set LOCKSTEP_E2E_PATIENCE to something shorter, such as 10s.
absl::Duration Patience();

// Returns once `condition` holds, and throws when patience runs out. A Failure thrown by
// `condition` counts as false.
//
//   Eventually("both pods are ready", [&] { return ReadyPods().size() == 2; });
void Eventually(std::string_view what, absl::FunctionRef<bool()> condition,
                absl::Duration patience = Patience(),
                std::source_location where = std::source_location::current());

// Throws unless `condition` holds throughout `period`.
void Consistently(std::string_view what, absl::FunctionRef<bool()> condition,
                  absl::Duration period = absl::Seconds(2),
                  std::source_location where = std::source_location::current());

}  // namespace lockstep::e2e
