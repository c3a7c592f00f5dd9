#pragma once

#include <stop_token>

#include "absl/functional/function_ref.h"
#include "lib/kube/work_queue.h"

namespace lockstep::kube {

// Calls `work` for each key that comes due, for at most `most` at once. After `stop`, returns when
// all calls have. An exception from `work` ends the program.
//
// Each call has a thread that ends with it. Lasting workers would each keep a cache of freed
// memory, which adds up to megabytes as they take turns.
void RunWorkers(WorkQueue& queue, int most, std::stop_token stop,
                absl::FunctionRef<void(WorkQueue::Ticket)> work);

}  // namespace lockstep::kube
