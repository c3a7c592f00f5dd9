// Waiting until the objects of a run do their job, by the rules that ManifestSets use.
#pragma once

#include <vector>

#include "lib/apply/plan.h"

namespace lockstep::apply {

// Sets each step's `result.readiness`, and brings its memo up to date. Returns when all are ready,
// when one has failed, or after `timeout`. REQUIRES: every step has been applied.
void AwaitReadiness(const Context& context, std::vector<Step>& steps, absl::Duration timeout);

}  // namespace lockstep::apply
