// From a wanted manifest to the one that is sent, and from a member of a set back to a free object.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "lib/base/json.h"
#include "lockstep/naming/v1/objects.pb.h"

namespace lockstep::naming {

struct Stamped {
  // With our marks, and with the live values of the fields that are left to others.
  Json manifest;
  // The live object is as our last apply of this same manifest left it. Whatever else differs came
  // from defaults or admission, so no dry run is needed.
  bool settled = false;
};

// `live` is null if there is none. `left` are the fields that belong to other writers.
// `same_content` says that a Secret or ConfigMap was made from these values, whatever admission
// has turned them into.
Stamped Stamp(Json wanted, const Json& live, const v1::Policy& policy,
              std::vector<Json::json_pointer> left, bool same_content);

// Whether the field at `pointer` has the wanted value, or is absent from both.
bool IsMet(const Json::json_pointer& pointer, Json wanted, const Json& live);

// Whether `live` has an owner reference to its set, or to an earlier one of that name.
bool RefersToOwner(const Json& live, const v1::Policy& policy);

// A merge patch that takes our owner annotation and owner reference off `live`.
Json ReleasePatch(const Json& live, const v1::Policy& policy);

bool IsNeverPruned(const Json& object);

}  // namespace lockstep::naming
