#include "lib/base/status.h"

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"

namespace lockstep {
namespace {
constexpr std::string_view kReasonPayload = "lockstep.dev/reason";
}  // namespace

absl::Status WithContext(const absl::Status& status, std::string_view context) {
  if (status.ok()) return status;
  absl::Status result(status.code(), absl::StrCat(context, ": ", status.message()));
  status.ForEachPayload(
      [&](std::string_view type, const absl::Cord& payload) { result.SetPayload(type, payload); });
  return result;
}

absl::Status WithReason(absl::Status status, std::string_view reason) {
  if (!reason.empty()) status.SetPayload(kReasonPayload, absl::Cord(reason));
  return status;
}

std::string ReasonOf(const absl::Status& status, std::string_view fallback) {
  const std::optional<absl::Cord> reason = status.GetPayload(kReasonPayload);
  return reason ? std::string(*reason) : std::string(fallback);
}

}  // namespace lockstep
