// Carrying out the naming service's decisions about one object. Thread-safe.
#pragma once

#include <functional>

#include "lib/apply/apply.h"
#include "lib/apply/backups.h"
#include "lib/apply/surroundings.h"

namespace lockstep::apply {

// What a deletion needs.
struct DeletionContext {
  Backups& backups;
  Surroundings& surroundings;
  // If set, it can veto the pruning of the object.
  std::function<bool(const Json& live)> may_prune = nullptr;
};

// Brings the object that `result` names to `request.wanted`, or prunes it if that is empty, and
// fills in the rest of `result`. Follow it with ConcludeReplacement().
void ApplyObject(const Context& context, const DeletionContext& deletion,
                 const v1::DecideRequest& request, Result& result);

}  // namespace lockstep::apply
