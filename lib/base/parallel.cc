#include "lib/base/parallel.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <string>
#include <vector>

#include "lib/base/log.h"

namespace lockstep {

void ParallelFor(size_t count, size_t width, absl::FunctionRef<void(size_t)> work) {
  std::atomic<size_t> next = 0;
  const auto drain = [&, id = log::RequestId()] {
    const log::ScopedRequestId scope(id);
    for (size_t index = next++; index < count; index = next++) work(index);
  };
  std::vector<std::future<void>> others;
  for (size_t i = 1; i < std::min(count, width); ++i) {
    others.push_back(std::async(std::launch::async, drain));
  }
  drain();
  for (std::future<void>& other : others) other.get();
}

}  // namespace lockstep
