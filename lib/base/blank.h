#pragma once

#include "lib/base/json.h"

namespace lockstep {

// Null, or an empty string, list or map. Json::empty() is false for every string.
inline bool IsBlank(const Json& value) {
  return value.is_string() ? AsString(value).empty() : value.empty();
}

}  // namespace lockstep
