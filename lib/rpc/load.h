// Keeps calls that are each within their limits from exhausting a server's memory together.
#pragma once

#include <cstddef>

#include "absl/status/status.h"

namespace lockstep::rpc {

inline constexpr const char* kOverloaded = "Overloaded";

// The largest request and the largest rendering fit together, so a call on its own always passes.
inline constexpr size_t kMaxHeldBytes = size_t{112} << 20;

// Counts `bytes` until this thread's call ends. RESOURCE_EXHAUSTED (kOverloaded) if the running
// calls would hold more than kMaxHeldBytes. Outside a call, as in the CLI, it does nothing.
absl::Status Hold(size_t bytes);

// The span of one call, on its thread.
class CallLoad {
 public:
  CallLoad();
  ~CallLoad();
  CallLoad(const CallLoad&) = delete;
  CallLoad& operator=(const CallLoad&) = delete;
};

}  // namespace lockstep::rpc
