// Deleting an object and creating its successor, in steps between which the run may die.
// Thread-safe.
#pragma once

#include "absl/functional/function_ref.h"
#include "lib/apply/apply.h"
#include "lib/apply/backups.h"

namespace lockstep::apply {

// Repeats `write` for a while if its error may pass. For the writes of a replacement, during which
// the object is missing.
absl::Status RetryWrite(const Context& context, absl::FunctionRef<absl::Status()> write);

// Returns once the object is not being deleted: it has gone, or another has its name. Fails with
// the reason kStillDeleting when time is up.
absl::Status AwaitDeletion(const Context& context, const Result& object, absl::Duration timeout);

// Ends the replacement that this run or an earlier one began, if any. If the successor has failed,
// the old object is put back. The backup is erased unless it may yet be needed.
void ConcludeReplacement(const Context& context, Backups& backups, Result& result);

}  // namespace lockstep::apply
