// Calls that carry many items, and answer each.
#pragma once

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace lockstep::rpc {

// Whether fewer items might succeed. A service that is only busy is UNAVAILABLE to its client.
inline bool IsTooLarge(const absl::Status& status) { return absl::IsResourceExhausted(status); }

// Passes on the response to a call about `items` items, or INTERNAL unless it answers each of them.
template <typename Response>
absl::StatusOr<Response> AnsweringAll(int items, int (Response::*answers)() const,
                                      absl::StatusOr<Response> response) {
  if (!response.ok() || ((*response).*answers)() == items) return response;
  return absl::InternalError(absl::StrCat("a ", response->GetTypeName(), " has ",
                                          ((*response).*answers)(), " answers, not ", items));
}

}  // namespace lockstep::rpc
