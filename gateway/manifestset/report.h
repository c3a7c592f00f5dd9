// The last step of a reconcile: what a ManifestSet says of an apply. No I/O.
#pragma once

#include <string>
#include <vector>

#include "lib/api/types.h"
#include "lib/apply/apply.h"
#include "lib/view/conditions.h"

namespace lockstep::gateway::manifestset {

inline constexpr const char* kCredentialNotReady = "CredentialNotReady";

// `contested` has a phrase for each field that the set has given up.
view::Health HealthOf(const apply::Report& report, const std::vector<std::string>& contested);

// The status beside its conditions.
api::manifest_set::Status StatusOf(const apply::Report& report, const StringMap& notes);

// What there is to know about each object's last change, by "Kind/name". An object that `report`
// left alone keeps its note from the `previous` status.
StringMap NotesOf(const apply::Report& report, const api::manifest_set::Status& previous);

// For an Event. Empty if nothing changed.
std::string DescribeChanges(const apply::Report& report);

}  // namespace lockstep::gateway::manifestset
