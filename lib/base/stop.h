#pragma once

#include <stop_token>

#include "absl/synchronization/mutex.h"

namespace lockstep {

// While the result lives, a stop makes those that wait on `mu` test their conditions again, so a
// condition may include `stop.stop_requested()`. Make and destroy it without holding `mu`.
inline auto WakeOnStop(absl::Mutex& mu, std::stop_token stop) {
  return std::stop_callback(stop, [&mu] { const absl::MutexLock release_wakes_them(mu); });
}

}  // namespace lockstep
