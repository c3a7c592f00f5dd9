// Errors are absl::Status values. A status may carry a reason: one CamelCase word that programs
// branch on and that ends up as a condition's reason.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"

namespace lockstep {

// Prefixes the message with "`context`: ". Keeps the code, the reason and all other payloads.
absl::Status WithContext(const absl::Status& status, std::string_view context);

absl::Status WithReason(absl::Status status, std::string_view reason);

// Returns `fallback` for a status without a reason.
std::string ReasonOf(const absl::Status& status, std::string_view fallback = "");

}  // namespace lockstep
