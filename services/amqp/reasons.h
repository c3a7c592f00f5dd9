// The reasons of this service's errors, beside those in lib/http/endpoint.h. They become the
// reasons of conditions, which people alert on, so none may change.
#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "lib/base/status.h"

namespace lockstep::amqp {

// INVALID_ARGUMENT
inline constexpr const char* kInvalidRequest = "InvalidRequest";
inline constexpr const char* kInvalidUsername = "InvalidUsername";
inline constexpr const char* kInvalidPassword = "InvalidPassword";
inline constexpr const char* kInvalidVhost = "InvalidVhost";
inline constexpr const char* kInvalidPermissions = "InvalidPermissions";
inline constexpr const char* kInvalidTag = "InvalidTag";
inline constexpr const char* kInvalidLimit = "InvalidLimit";
inline constexpr const char* kInvalidRotation = "InvalidRotation";
inline constexpr const char* kRotationRefused = "RotationRefused";

// FAILED_PRECONDITION
inline constexpr const char* kNotAllowed = "NotAllowed";
inline constexpr const char* kConflict = "Conflict";
inline constexpr const char* kManagementAccount = "ManagementAccount";
inline constexpr const char* kConnected = "Connected";
inline constexpr const char* kNotManagementApi = "NotManagementAPI";
inline constexpr const char* kAdminLoginRefused = "AdminLoginRefused";
inline constexpr const char* kNotAdministrator = "NotAdministrator";
inline constexpr const char* kBrokerRefused = "BrokerRefused";
inline constexpr const char* kLoginRefused = "LoginRefused";
inline constexpr const char* kVhostRefused = "VhostRefused";
inline constexpr const char* kNotAmqp = "NotAMQP";
inline constexpr const char* kPasswordHidden = "PasswordHidden";
inline constexpr const char* kPasswordMismatch = "PasswordMismatch";
inline constexpr const char* kRightsMissing = "RightsMissing";
inline constexpr const char* kTooManyCredentials = "TooManyCredentials";

// UNAVAILABLE
inline constexpr const char* kBrokerError = "BrokerError";
inline constexpr const char* kBrokerBusy = "BrokerBusy";

template <typename... Parts>
absl::Status Invalid(std::string_view reason, const Parts&... message) {
  return WithReason(absl::InvalidArgumentError(absl::StrCat(message...)), reason);
}

template <typename... Parts>
absl::Status Refused(std::string_view reason, const Parts&... message) {
  return WithReason(absl::FailedPreconditionError(absl::StrCat(message...)), reason);
}

}  // namespace lockstep::amqp
