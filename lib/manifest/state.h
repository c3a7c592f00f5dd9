// What a live object's metadata and status say of it.
#pragma once

#include <string_view>

#include "lib/base/json.h"

namespace lockstep::manifest {

bool IsDeleting(const Json& object);

// Null if `status` has none of this type.
const Json& FindCondition(const Json& status, std::string_view type);
bool IsTrue(const Json& status, std::string_view condition_type);

// A Job or Pod whose containers have ended for good.
bool HasEnded(const Json& object);

// It has ended, or is an old revision. See kube::Consumer for whether pods can still come from it.
bool IsHistory(const Json& object);

}  // namespace lockstep::manifest
