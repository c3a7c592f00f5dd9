// The mistakes in a set's spec that its schema cannot see, and that show without rendering it.
#pragma once

#include "absl/status/status.h"
#include "services/nodes/policy.h"

namespace lockstep::nodes {

// INVALID_ARGUMENT names the field.
absl::Status CheckSpec(const set_api::Spec& spec);

}  // namespace lockstep::nodes
