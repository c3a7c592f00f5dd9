// Commits the bug that its argument names. scripts/sanitize requires that each is caught, so a
// build whose sanitizer is off, or whose annotations hide every race, does not pass.

#include <limits>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/synchronization/mutex.h"

int main(int argc, char** argv) {
  const std::string_view bug = argc == 2 ? argv[1] : "";
  if (bug == "heap-use-after-free") {
    std::vector<int> numbers = {0};
    const int& first = numbers.front();
    numbers.resize(1000);
    return first;
  }
  if (bug == "signed integer overflow") return std::numeric_limits<int>::max() + argc;
  if (bug == "data race") {
    absl::Mutex mu;
    int count = 0;
    const auto write_under_readers_lock = [&] {
      const absl::ReaderMutexLock lock(mu);
      ++count;
    };
    const std::jthread one(write_under_readers_lock);
    const std::jthread other(write_under_readers_lock);
  }
}
