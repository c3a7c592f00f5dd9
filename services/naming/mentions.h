// Finding the references to a Secret or ConfigMap that Lockstep cannot rewrite.
//
// A custom resource, an annotation or a command line can name one too. Which namespace it then
// means, and whether it reads or writes the object, only its controller knows. Such a field is
// recognised by its value, which is the object's name, and its own name, which speaks of a secret
// or a config map.
#pragma once

#include <vector>

#include "absl/status/status.h"
#include "lib/base/json.h"
#include "lockstep/naming/v1/objects.pb.h"

namespace lockstep::naming {

// Sets `mentions` on each versioned manifest of `response`, and adds it to the `needs` of those
// that mention it. `objects` are the same manifests.
absl::Status AddMentions(std::vector<Json> objects, v1::PrepareResponse& response);

}  // namespace lockstep::naming
