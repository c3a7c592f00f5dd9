// Writes to Lockstep's kinds, worked out from their types. A list is replaced whole.
#pragma once

#include "lib/base/json.h"

namespace lockstep::api {

// The JSON merge patch that turns one object into another.
Json MergePatch(const Json& before, const Json& after);

// The merge patch for a resource whose spec, or whose status, is to change so.
template <typename Spec>
Json PatchOfSpec(const Spec& before, const Spec& after) {
  return {{"spec", MergePatch(ToJson(before), ToJson(after))}};
}
template <typename Status>
Json PatchOfStatus(const Status& before, const Status& after) {
  return {{"status", MergePatch(ToJson(before), ToJson(after))}};
}

}  // namespace lockstep::api
