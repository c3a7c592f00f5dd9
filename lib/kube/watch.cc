#include "lib/kube/watch.h"

#include "absl/strings/ascii.h"
#include "lib/base/json_reader.h"
#include "lib/base/status.h"
#include "lib/kube/error.h"

namespace lockstep::kube {
namespace {

absl::StatusOr<WatchEvent> Decode(std::string_view line,
                                  std::span<const std::string_view> dropped) {
  const JsonFilter filter{.subject = "object", .dropped = dropped, .cuts_deep_values = true};
  ASSIGN_OR_RETURN(Json event, ParseJson(line, filter), WithContext(_, "a watch event"));
  const std::string& type = StringAt(event, "type");
  if (type == "ERROR") {
    const Json& error = At(event, "object");
    return DecodeError(static_cast<int>(IntAt(error, "code").value_or(500)), error,
                       /*confidential=*/true);
  }
  if (StringAt(event, "object", "metadata", "resourceVersion").empty()) {
    return absl::InvalidArgumentError("a watch event has no resource version");
  }
  using enum WatchEvent::Type;
  if (type == "ADDED" || type == "MODIFIED") {
    return WatchEvent{kUpdated, std::move(event["object"])};
  }
  if (type == "DELETED") return WatchEvent{kDeleted, std::move(event["object"])};
  if (type == "BOOKMARK") return WatchEvent{kBookmark, std::move(event["object"])};
  return absl::InvalidArgumentError("a watch event has an unknown type");
}

}  // namespace

absl::Status WatchDecoder::Feed(std::string_view chunk,
                                absl::FunctionRef<void(WatchEvent)> deliver) {
  while (true) {
    const size_t end = chunk.find('\n');
    unfinished_ += chunk.substr(0, end);
    if (unfinished_.size() > kMaxEventBytes) {
      return absl::InvalidArgumentError("a watch event is larger than 16 MiB");
    }
    if (end == std::string_view::npos) return absl::OkStatus();
    chunk.remove_prefix(end + 1);
    if (!absl::StripAsciiWhitespace(unfinished_).empty()) {
      ASSIGN_OR_RETURN(WatchEvent event, Decode(unfinished_, dropped_));
      deliver(std::move(event));
    }
    unfinished_.clear();
  }
}

}  // namespace lockstep::kube
