// The pod and Job templates in a set's spec. Errors are INVALID_ARGUMENT, and name the field.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "lib/base/json.h"

namespace lockstep::nodes {

// The schema keeps unknown fields in a template, so it checks no types there. This checks the parts
// that we edit; the API server reports on the rest.
absl::Status CheckPodTemplate(const Json& pod);

// The Job that drains `node`. It has NODE_NAME set, ends by itself at `timeout`, and has no TTL,
// since its existence is the record that it ran.
absl::StatusOr<Json> DrainJob(Json job, const std::string& node, absl::Duration timeout);

}  // namespace lockstep::nodes
