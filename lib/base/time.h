// Clocks, and time as Kubernetes writes it.
#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/clock_interface.h"
#include "absl/time/time.h"

namespace lockstep {

// Never steps, and keeps counting while the machine is suspended. Its times mean nothing outside
// this process. For wall time, use absl::Clock::GetRealClock().
absl::Clock& MonotonicClock();

// Returns false, early, when `stop` is requested.
bool SleepFor(absl::Duration duration, std::stop_token stop, absl::Clock& clock = MonotonicClock());

// RFC 3339 in UTC, in whole seconds.
std::string FormatTimestamp(absl::Time time);
std::optional<absl::Time> ParseTimestamp(std::string_view text);

// A duration that is not negative, such as "90s" or "1h30m". Empty text gives `fallback`.
absl::StatusOr<absl::Duration> ParseDuration(std::string_view text, absl::Duration fallback);

// `base` doubled once for each failure after the first, up to `cap`.
absl::Duration ExponentialDelay(int failures, absl::Duration base, absl::Duration cap);

// A random duration from `duration` up to (1 + `factor`) times that.
absl::Duration Jittered(absl::Duration duration, double factor);

}  // namespace lockstep
