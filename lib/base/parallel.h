#pragma once

#include <cstddef>

#include "absl/functional/function_ref.h"

namespace lockstep {

// Calls `work` for each index below `count`, on at most `width` threads of which the caller's is
// one, and returns when all are done. The threads inherit the caller's request id. The first
// exception that `work` throws is thrown again in the caller.
void ParallelFor(size_t count, size_t width, absl::FunctionRef<void(size_t)> work);

}  // namespace lockstep
