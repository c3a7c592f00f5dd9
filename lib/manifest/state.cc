#include "lib/manifest/state.h"

#include <algorithm>

namespace lockstep::manifest {

bool IsDeleting(const Json& object) {
  return !At(object, "metadata", "deletionTimestamp").is_null();
}

const Json& FindCondition(const Json& status, std::string_view type) {
  static const Json none;
  for (const Json& condition : At(status, "conditions")) {
    if (StringAt(condition, "type") == type) return condition;
  }
  return none;
}

bool IsTrue(const Json& status, std::string_view condition_type) {
  return StringAt(FindCondition(status, condition_type), "status") == "True";
}

bool HasEnded(const Json& object) {
  const Json& status = At(object, "status");
  // Anyone may add conditions to a pod, so only its phase counts.
  const std::string& phase = StringAt(status, "phase");
  if (!phase.empty()) return phase == "Succeeded" || phase == "Failed";
  return IsTrue(status, "Complete") || IsTrue(status, "Failed");
}

bool IsHistory(const Json& object) {
  const std::string& kind = StringAt(object, "kind");
  if (kind != "ReplicaSet") return kind == "ControllerRevision" || HasEnded(object);
  return IntAt(object, "spec", "replicas") == 0 &&
         std::ranges::any_of(At(object, "metadata", "ownerReferences"),
                             [](const Json& owner) { return BoolAt(owner, "controller") == true; });
}

}  // namespace lockstep::manifest
