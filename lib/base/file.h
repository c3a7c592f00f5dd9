#pragma once

#include <cstddef>
#include <string>

#include "absl/status/statusor.h"

namespace lockstep {

// Also reads pipes such as /dev/stdin. Errors name the path.
absl::StatusOr<std::string> ReadFile(const std::string& path, size_t max_bytes = size_t{64} << 20);

}  // namespace lockstep
