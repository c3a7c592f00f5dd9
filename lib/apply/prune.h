// Removing what is no longer wanted. Both add to `report`.
#pragma once

#include <set>
#include <vector>

#include "lib/apply/apply.h"
#include "lib/apply/plan.h"
#include "lib/apply/settle.h"
#include "lib/apply/shelf.h"

namespace lockstep::apply {

// Deletes or releases the members of `record` that are not `wanted`, last stage first, and forgets
// those that are done with.
void PruneDeparted(const Context& context, const Helpers& helpers,
                   const std::set<Record::Id>& wanted, Shelf& shelf, Record& record,
                   Report& report);

// Deletes the old versions of the families whose current version is in place.
absl::Status CollectOldVersions(const Context& context, const std::vector<Step>& steps,
                                Shelf& shelf, Report& report);

}  // namespace lockstep::apply
