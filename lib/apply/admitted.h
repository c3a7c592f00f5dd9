// Recognising the version that a Secret's manifest made, although admission has edited its content.
//
// A set keeps the key from which its versions are named, so the name tells. Without a set only the
// content can, since a stored hash would let others test guesses at it.
#pragma once

#include <span>

#include "lib/apply/apply.h"

namespace lockstep::apply {

inline constexpr const char* kUnstableContent = "UnstableContent";

// Returns the newest of `versions`, which are oldest first, that `manifest` would make again. Null
// if there is none. FAILED_PRECONDITION with the reason kUnstableContent if there is no telling,
// because admission gives other values each time.
absl::StatusOr<const Json*> FindAdmitted(const Context& context, const Json& manifest,
                                         std::span<const Json* const> versions);

}  // namespace lockstep::apply
