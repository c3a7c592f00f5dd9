#include "lib/api/patch.h"

namespace lockstep::api {

Json MergePatch(const Json& before, const Json& after) {
  if (!before.is_object() || !after.is_object()) return after;
  Json patch = Json::object();
  for (const auto& [key, value] : before.items()) {
    if (!after.contains(key)) patch[key] = nullptr;
  }
  for (const auto& [key, value] : after.items()) {
    if (At(before, key) != value) patch[key] = MergePatch(At(before, key), value);
  }
  return patch;
}

}  // namespace lockstep::api
