#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "lib/base/json.h"

namespace lockstep::manifest {

// What kubectl makes of an unquoted YAML scalar: YAML 1.1 without dates and base 60. So `on` is
// true, `0644` is 420, and `1e3` is the integer 1000. Infinity and NaN are INVALID_ARGUMENT.
absl::StatusOr<Json> TypePlainScalar(std::string_view text);

}  // namespace lockstep::manifest
