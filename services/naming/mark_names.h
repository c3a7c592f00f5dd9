// Catching slips in the names of Lockstep's annotations. A guard such as `lockstep.dev/prune:
// never` that is misspelt would otherwise fail in silence, on the day that it is needed.
#pragma once

#include "absl/status/status.h"
#include "lib/base/json.h"

namespace lockstep::naming {

// INVALID_ARGUMENT, with the name that was probably meant, if the manifest or its pod template has
// an annotation that looks like one of ours and is not, or has one of ours as a label.
absl::Status CheckMarkNames(const Json& manifest);

}  // namespace lockstep::naming
