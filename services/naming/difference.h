// Explaining how a live object differs, field by field. Results never hold a Secret's values, even
// where the Secret is embedded in another object.
#pragma once

#include <string_view>
#include <vector>

#include "lib/base/json.h"
#include "lockstep/naming/v1/objects.pb.h"

namespace lockstep::naming {

using Differences = std::vector<v1::Difference>;

// In each of these, `manager` is our own field manager.

// `outcome` is the result of a dry run, so the server has applied its defaults to both.
Differences CompareOutcome(const Json& outcome, const Json& live, std::string_view manager);

// For when there is no dry run to go by. It passes over what only the live object has, unless that
// is content or ours, and takes equal quantities as equal.
Differences CompareManifest(const Json& wanted, const Json& live, std::string_view manager);

// The fields outside metadata that other managers set and `wanted` lacks.
Differences Additions(const Json& wanted, const Json& live, std::string_view manager);

}  // namespace lockstep::naming
