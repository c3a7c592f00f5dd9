#include "lib/base/time.h"

#include <algorithm>
#include <ctime>

#include "absl/random/random.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"

namespace lockstep {
namespace {

class BootClock final : public absl::Clock {
 public:
  absl::Time TimeNow() override {
    timespec now{};
    clock_gettime(CLOCK_BOOTTIME, &now);
    return absl::TimeFromTimespec(now);
  }
  void Sleep(absl::Duration duration) override { absl::SleepFor(duration); }
  void SleepUntil(absl::Time time) override { Sleep(time - TimeNow()); }
  bool AwaitWithDeadline(absl::Mutex* mu, const absl::Condition& condition,
                         absl::Time deadline) override {
    return mu->AwaitWithTimeout(condition, deadline - TimeNow());
  }
};

}  // namespace

absl::Clock& MonotonicClock() {
  static auto* const clock = new BootClock;
  return *clock;
}

bool SleepFor(absl::Duration duration, std::stop_token stop, absl::Clock& clock) {
  absl::Mutex mu;
  bool stopped = false;
  const std::stop_callback wake(stop, [&] {
    const absl::MutexLock lock(mu);
    stopped = true;
  });
  const absl::MutexLock lock(mu);
  return !clock.AwaitWithDeadline(&mu, absl::Condition(&stopped), clock.TimeNow() + duration);
}

std::string FormatTimestamp(absl::Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", time, absl::UTCTimeZone());
}

std::optional<absl::Time> ParseTimestamp(std::string_view text) {
  absl::Time time;
  if (text.empty() || !absl::ParseTime(absl::RFC3339_full, text, &time, nullptr)) {
    return std::nullopt;
  }
  return time;
}

absl::StatusOr<absl::Duration> ParseDuration(std::string_view text, absl::Duration fallback) {
  if (text.empty()) return fallback;
  absl::Duration duration;
  if (!absl::ParseDuration(text, &duration) || duration < absl::ZeroDuration() ||
      duration == absl::InfiniteDuration()) {
    return absl::InvalidArgumentError(
        absl::StrCat("\"", text, "\" is not a duration such as 90s, 10m or 720h"));
  }
  return duration;
}

absl::Duration ExponentialDelay(int failures, absl::Duration base, absl::Duration cap) {
  return std::min(cap, base * (int64_t{1} << std::clamp(failures - 1, 0, 40)));
}

absl::Duration Jittered(absl::Duration duration, double factor) {
  thread_local absl::InsecureBitGen random;
  return duration * absl::Uniform(random, 1.0, 1.0 + factor);
}

}  // namespace lockstep
