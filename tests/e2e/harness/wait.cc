#include "tests/e2e/harness/wait.h"

#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "lib/base/time.h"

namespace lockstep::e2e {
namespace {

std::string Place(const std::source_location& where) {
  return absl::StrCat(std::filesystem::path(where.file_name()).filename().string(), ":",
                      where.line());
}

}  // namespace

absl::Duration Patience() {
  const char* setting = std::getenv("LOCKSTEP_E2E_PATIENCE");
  return ParseDuration(setting == nullptr ? "" : setting, absl::Minutes(2)).value();
}

void Eventually(std::string_view what, absl::FunctionRef<bool()> condition, absl::Duration patience,
                std::source_location where) {
  const absl::Time start = absl::Now();
  while (true) {
    std::string cause;
    try {
      if (condition()) return;
    } catch (const Failure& failure) {
      cause = absl::StrCat(": ", failure.what());
    }
    const absl::Duration waited = absl::Now() - start;
    if (waited > patience) {
      throw Failure(absl::StrCat(Place(where), ": waited ", absl::FormatDuration(patience),
                                 " in vain until ", what, cause));
    }
    absl::SleepFor(std::clamp(waited / 5, absl::Milliseconds(10), absl::Milliseconds(300)));
  }
}

void Consistently(std::string_view what, absl::FunctionRef<bool()> condition, absl::Duration period,
                  std::source_location where) {
  const absl::Time end = absl::Now() + period;
  while (condition()) {
    if (absl::Now() > end) return;
    absl::SleepFor(absl::Milliseconds(100));
  }
  throw Failure(absl::StrCat(Place(where), ": it did not stay true that ", what));
}

}  // namespace lockstep::e2e
