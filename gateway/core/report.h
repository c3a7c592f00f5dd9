// The only writes that the gateway makes to a user's resource, and the Events about it.
// Thread-safe.
#pragma once

#include <concepts>
#include <string_view>

#include "absl/status/status.h"
#include "absl/time/clock.h"
#include "lib/kube/cache.h"
#include "lib/kube/client.h"
#include "lib/view/conditions.h"
#include "lib/view/resources.h"

namespace lockstep::gateway {

// For WriteStatus(). `fields` is the status beside what all kinds have.
absl::Status PatchStatus(const kube::Client& client, kube::Informer& cache,
                         const view::Custom& object, Json fields, const view::Health& health,
                         const std::vector<view::Condition>& conditions);

// Makes the status `status`, with the conditions for `health`. Writes nothing if it is so already.
// A new reason also makes an Event, except on a set's children, for which their set speaks. A
// deleted object is no error.
template <std::derived_from<view::Custom> T>
absl::Status WriteStatus(const kube::Client& client, kube::Cache<T>& cache, const T& object,
                         const typename T::Status& status, const view::Health& health) {
  const std::vector<view::Condition> conditions =
      view::NextConditions(health, object.generation, object.conditions, absl::Now());
  if (object.IsObserved() && status == object.status && conditions == object.conditions) {
    return absl::OkStatus();
  }
  return PatchStatus(client, cache, object, ToJson(status), health, conditions);
}

// Both do nothing if it is so already. ABORTED if the object changed meanwhile. `labels` are added
// in the same write.
absl::Status AddFinalizer(kube::Informer& cache, const view::Custom& object,
                          const StringMap& labels = {});
absl::Status RemoveFinalizer(kube::Informer& cache, const view::Custom& object);

enum class Severity { kNormal, kWarning };

// Best effort: a failure is logged. Call it when something happened, never on each pass.
void EmitEvent(const kube::Client& client, const view::Custom& object, Severity severity,
               std::string_view reason, std::string_view message);

// ABORTED unless a live read shows that `owner` exists and is not being deleted. Call it between
// seeing a child without that entry and adding it. The garbage collector may have just orphaned the
// child, and would delete it with its owner if the entry came back.
template <std::derived_from<view::Custom> T>
absl::Status ConfirmMayAdopt(kube::Cache<T>& cache, const T& owner) {
  ASSIGN_OR_RETURN(const auto live, cache.Refresh(owner.key));
  if (live != nullptr && live->uid == owner.uid && !live->deleting) return absl::OkStatus();
  return absl::AbortedError("its owner is being deleted");
}

}  // namespace lockstep::gateway
