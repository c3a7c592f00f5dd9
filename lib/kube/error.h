// The API server's errors as statuses. This is the only code that reads their text.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "lib/base/json.h"

namespace lockstep::kube {

// Reasons, with the code that each comes with. Others are the server's own, such as "Forbidden".
inline constexpr const char* kNotFound = "NotFound";  // NOT_FOUND: the object is absent
inline constexpr const char* kUnknownResource =
    "UnknownResource";  // FAILED_PRECONDITION: other 404
inline constexpr const char* kNamespaceMissing = "NamespaceMissing";  // FAILED_PRECONDITION
inline constexpr const char* kAlreadyExists = "AlreadyExists";        // ALREADY_EXISTS
inline constexpr const char* kConflict = "Conflict";                  // ABORTED
inline constexpr const char* kInvalid = "Invalid";                    // INVALID_ARGUMENT
inline constexpr const char* kExpired = "Expired";                    // OUT_OF_RANGE: list again
inline constexpr const char* kQuotaExceeded = "QuotaExceeded";        // PERMISSION_DENIED
inline constexpr const char* kNamespaceTerminating = "NamespaceTerminating";  // PERMISSION_DENIED

struct Cause {
  // Such as "FieldValueInvalid".
  std::string type;
  std::string field;
  std::string message;
};

struct ApiError {
  int http_status = 0;
  std::vector<Cause> causes;
};

// `body` is a Status object, or anything at all from a proxy, which is never quoted. The server
// quotes values in its messages, so with `confidential` only reasons and field paths are kept.
absl::Status DecodeError(int http_status, const Json& body, bool confidential);

// The right for lack of which a request was refused, such as "list secrets". Empty for any other
// error, such as an admission policy's denial.
std::string MissingRight(const absl::Status& status);

// Empty if the status did not come from the API server.
std::optional<ApiError> ApiErrorOf(const absl::Status& status);

}  // namespace lockstep::kube
