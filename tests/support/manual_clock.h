#pragma once

#include <atomic>

#include "absl/synchronization/mutex.h"
#include "absl/time/clock_interface.h"

namespace lockstep {

// A clock that moves only when told to. Thread-safe.
class ManualClock final : public absl::Clock {
 public:
  void Advance(absl::Duration duration) { nanos_ += absl::ToInt64Nanoseconds(duration); }

  absl::Time TimeNow() override { return absl::FromUnixNanos(nanos_); }
  // A sleeper moves the clock itself, so that code which backs off runs at once.
  void Sleep(absl::Duration duration) override { Advance(duration); }
  void SleepUntil(absl::Time time) override { Advance(time - TimeNow()); }
  bool AwaitWithDeadline(absl::Mutex* mu, const absl::Condition& condition,
                         absl::Time deadline) override {
    while (TimeNow() < deadline) {
      if (mu->AwaitWithTimeout(condition, absl::Milliseconds(1))) return true;
    }
    return condition.Eval();
  }

 private:
  std::atomic<int64_t> nanos_ = int64_t{1'800'000'000} * 1'000'000'000;
};

}  // namespace lockstep
