// What differs from one kind of object to another.
#pragma once

#include <string>

#include "lib/base/json.h"
#include "lockstep/naming/v1/objects.pb.h"

namespace lockstep::naming {

// Lower stages are applied first, and pruned last.
int StageOf(const Json& object);

// Deleting it destroys data or other objects, so no blanket permission covers it.
bool IsPrecious(const Json& object);

// A RoleBinding or ClusterRoleBinding.
bool IsBinding(const Json& object);

// Whether the API server consults `other` when it admits `object`.
bool IsPrerequisite(const Json& other, const Json& object);
// False for most kinds, which are no prerequisite of anything.
bool CanBePrerequisite(const Json& other);

// One of Kubernetes' own kinds, or else a custom resource.
bool IsBuiltIn(const Json& object);

// How to delete `live`. `successor` is null if there is to be none.
std::string PropagationFor(const Json& live, const Json& successor);

// `successor` without what it can claim only once `live` has gone: a Service's ports and addresses.
Json WithoutHeldAllocations(Json successor, const Json& live);

// What to create to have `live` again. Null for a Job or Pod that has ended, as it would run again.
Json Restorable(Json live);

v1::Progress ProgressOf(const Json& live);

}  // namespace lockstep::naming
