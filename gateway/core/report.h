// The only writes that the gateway makes to a user's resource, and the Events about it.
// Thread-safe.
#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "gateway/core/conditions.h"
#include "gateway/core/objects.h"
#include "lib/kube/client.h"
#include "lib/kube/informer.h"

namespace lockstep::gateway {

// Makes the status `fields` plus the conditions for `health`. Writes nothing if it is so already,
// so leave out of `fields` what the server would drop, such as null. A new reason also makes an
// Event, except on a set's children, for which their set speaks. A deleted object is no error.
absl::Status WriteStatus(const kube::Client& client, kube::Informer& cache, const Custom& object,
                         Json fields, const Health& health);

// Both do nothing if it is so already. ABORTED if the object changed meanwhile.
absl::Status AddFinalizer(kube::Informer& cache, const Custom& object);
absl::Status RemoveFinalizer(kube::Informer& cache, const Custom& object);

enum class Severity { kNormal, kWarning };

// Best effort: a failure is logged. Call it when something happened, never on each pass.
void EmitEvent(const kube::Client& client, const Custom& object, Severity severity,
               std::string_view reason, std::string_view message);

// An entry for a child's ownerReferences.
Json ControllerReference(const Custom& owner);

}  // namespace lockstep::gateway
