// Bounds the memory of a server's calls, each alone and all together.
#pragma once

#include <cstddef>

#include "absl/status/status.h"

namespace lockstep::rpc {

// The reasons of RESOURCE_EXHAUSTED: other calls hold too much, or this one would on its own.
inline constexpr const char* kOverloaded = "Overloaded";
inline constexpr const char* kCallTooLarge = "CallTooLarge";

inline constexpr size_t kMaxHeldBytes = size_t{160} << 20;

// Counts `bytes` until this thread's call ends. The request is held already; hold whatever can
// grow larger than it. A refusal fails the call, whatever its handler goes on to return. Outside a
// call, as in the CLI, it does nothing.
absl::Status Hold(size_t bytes);

// The span of one call, on its thread.
class CallLoad {
 public:
  CallLoad();
  ~CallLoad();
  CallLoad(const CallLoad&) = delete;
  CallLoad& operator=(const CallLoad&) = delete;

  // The first that Hold() gave.
  const absl::Status& refusal() const { return refusal_; }

 private:
  friend absl::Status Hold(size_t bytes);

  absl::Status Add(size_t bytes);

  size_t held_ = 0;
  absl::Status refusal_;
};

}  // namespace lockstep::rpc
