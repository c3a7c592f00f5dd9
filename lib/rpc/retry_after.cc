#include "lib/rpc/retry_after.h"

#include <string>
#include <string_view>

#include "absl/strings/cord.h"

namespace lockstep::rpc {
namespace {
constexpr std::string_view kPayload = "lockstep/retry-after";
}  // namespace

absl::Status WithRetryAfter(absl::Status status, absl::Duration wait) {
  status.SetPayload(kPayload, absl::Cord(absl::FormatDuration(wait)));
  return status;
}

std::optional<absl::Duration> RetryAfterOf(const absl::Status& status) {
  const std::optional<absl::Cord> text = status.GetPayload(kPayload);
  absl::Duration wait;
  if (!text.has_value() || !absl::ParseDuration(std::string(*text), &wait)) return std::nullopt;
  return wait;
}

}  // namespace lockstep::rpc
