// Correcting a dry run for what it cannot see: each request is judged by the cluster as it is, and
// not as the run's earlier writes would have left it.
#pragma once

#include <vector>

#include "lib/apply/plan.h"

namespace lockstep::apply {

// Takes a refusal for a success, with a note, if the run would first change something that
// the refusal may be about, such as a missing namespace.
void ExcuseRefusal(const std::vector<Step>& steps, Step& step);

// Fails the creations that each fit a quota on the number of objects, but not all together.
void ChargeQuotas(const Context& context, std::vector<Step>& steps);

}  // namespace lockstep::apply
