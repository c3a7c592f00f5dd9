// Removing what is no longer wanted. Both add to `report`.
#pragma once

#include <set>
#include <vector>

#include "lib/apply/apply.h"
#include "lib/apply/apply_object.h"
#include "lib/apply/live_versions.h"
#include "lib/apply/plan.h"

namespace lockstep::apply {

// An annotation that a run changes on an old version when it goes back to it. A run that deletes
// that version at the same time then notices.
inline constexpr const char* kReused = "lockstep.dev/reused";

// Deletes or releases the `members` that are not `wanted`, last stage first, and forgets
// those that are done with.
void PruneDeparted(const Context& context, const DeletionContext& deletion,
                   const std::set<Record::Id>& wanted, LiveVersions& live_versions,
                   Record::Members& members, Report& report);

// Deletes the old versions of the families whose current version is in place.
absl::Status CollectOldVersions(const Context& context, const std::vector<Step>& steps,
                                LiveVersions& live_versions, Report& report);

}  // namespace lockstep::apply
