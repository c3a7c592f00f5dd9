// What a deletion costs beside the object itself, and whether that is acceptable. See Dependents
// and Grants in objects.proto for the evidence.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "lib/base/json.h"
#include "lockstep/naming/v1/objects.pb.h"

namespace lockstep::naming {

struct Deletion {
  // The object is created again afterwards. Otherwise it is pruned.
  bool replacement = false;
  // Its own annotation allows this, and not just a flag for all objects.
  bool annotated = false;
};

// Returns a phrase that names what goes with `live`, which is empty if nothing does. If that is too
// much to lose, returns FAILED_PRECONDITION with the reason DependentsAtRisk.
absl::StatusOr<std::string> WeighDependents(const Json& live, const v1::Dependents& found,
                                            Deletion deletion);

// Whether `live` is of a kind that gives someone rights.
bool MayGrantRights(const Json& live);

// FAILED_PRECONDITION with the reason LockOut if the caller would lose its own rights with `live`.
absl::Status CheckNoLockOut(const Json& live, const v1::Grants& grants);

}  // namespace lockstep::naming
