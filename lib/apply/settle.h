// Carrying out the naming service's decisions about one object. Thread-safe.
#pragma once

#include <functional>

#include "lib/apply/apply.h"

namespace lockstep::apply {

// Brings the object that `result` names to `request.wanted`, or prunes it if that is empty, and
// fills in the rest of `result`. `before_pruning` can veto a deletion.
void Settle(const Context& context, const v1::DecideRequest& request, Result& result,
            const std::function<bool()>& before_pruning = nullptr);

// Returns once the object is not being deleted: it has gone, or another has its name. Fails with
// the reason kStillDeleting when time is up.
absl::Status AwaitDeletion(const Context& context, const Result& object, absl::Duration timeout);

}  // namespace lockstep::apply
