#pragma once

#include <string>

#include "lib/base/json.h"

namespace lockstep::manifest {

// The raw SHA-256 of a Secret's type and data, or of a ConfigMap's data. It is the same for a
// manifest and for the live object made from it, with or without its kind.
//
// Whoever has a Secret's digest can test guesses at its content: never store or log one. Generated
// names depend on this, so it must never change.
std::string ContentDigest(const Json& manifest);

}  // namespace lockstep::manifest
