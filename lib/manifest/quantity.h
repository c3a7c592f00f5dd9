#pragma once

#include <optional>

#include "lib/base/json.h"

namespace lockstep::manifest {

// The value of a number, or of a Kubernetes quantity such as "500m" or "1Gi".
std::optional<double> ParseQuantity(const Json& value);

}  // namespace lockstep::manifest
