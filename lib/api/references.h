// The fields of Lockstep's kinds that lead to other objects. They are given as parts of the JSON,
// since their reader also rewrites the names in them.
#pragma once

#include <vector>

#include "lib/base/json.h"

namespace lockstep::api {

// Each points into the spec, or at null for a field that is absent.
struct ReferringFields {
  std::vector<const Json*> secret_names;
  std::vector<const Json*> config_map_names;
  // Pod specs beside that of `template`, and parts of one.
  std::vector<const Json*> pod_specs;
};

// For the spec of any of the four kinds.
ReferringFields ReferringFieldsOf(const Json& spec);

}  // namespace lockstep::api
