// Calls that carry many items, and answer each.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "lib/base/status.h"

namespace lockstep::rpc {

inline absl::Status CheckBatchSize(int items, int most) {
  if (items <= most) return absl::OkStatus();
  return WithReason(
      absl::InvalidArgumentError(absl::StrCat("a call may hold at most ", most, " items")),
      "BatchTooLarge");
}

// Whether fewer items might succeed. A service that is only busy is UNAVAILABLE to its client.
inline bool IsTooLarge(const absl::Status& status) { return absl::IsResourceExhausted(status); }

// How many items the next call should hold. There is no limit until a call has been too large.
class BatchLimit {
 public:
  size_t Of(size_t items) const { return std::min(items, most_); }

  // Takes the result of a call that held this many items. Returns true, with the limit at half of
  // them, if the call was too large and can be split.
  bool Shrink(size_t items, const absl::Status& result) {
    if (!IsTooLarge(result) || items <= 1) return false;
    most_ = items / 2;
    return true;
  }

  // Doubles the limit, for lists in which a few large items stand among many small ones.
  void Grow() { most_ = most_ > SIZE_MAX / 2 ? SIZE_MAX : most_ * 2; }

  // For when whatever made calls large has gone.
  void Reset() { most_ = SIZE_MAX; }

 private:
  size_t most_ = SIZE_MAX;
};

// INTERNAL unless the service gave one answer for each item.
inline absl::Status CheckAnswers(size_t answers, size_t items) {
  if (answers == items) return absl::OkStatus();
  return absl::InternalError(
      absl::StrCat("a service gave ", answers, " answers for ", items, " items"));
}

// Passes on a response that passes CheckAnswers(), and any error.
template <typename Response>
absl::StatusOr<Response> AnsweringAll(size_t items, int (Response::*answers)() const,
                                      absl::StatusOr<Response> response) {
  if (response.ok()) RETURN_IF_ERROR(CheckAnswers(((*response).*answers)(), items));
  return response;
}

}  // namespace lockstep::rpc
