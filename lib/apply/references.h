// Keeping references whole around generated names. Only the references in a run's own manifests are
// rewritten, so any other would dangle or go stale.
#pragma once

#include <vector>

#include "lib/apply/plan.h"

namespace lockstep::apply {

// Blocks each version that something which is not rewritten refers to, and each object that refers
// by the plain name to versions that are not in the input. `record` is null outside a set.
void BlockStaleReferences(const Context& context, LiveVersions& live_versions, const Record* record,
                          std::vector<Step>& steps);

}  // namespace lockstep::apply
