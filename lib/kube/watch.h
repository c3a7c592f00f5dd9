#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "lib/base/json.h"

namespace lockstep::kube {

struct WatchEvent {
  enum class Type { kUpdated, kDeleted, kBookmark };
  Type type;
  Json object;
};

// Splits a watch's body into events, wherever its chunks happen to end. An unfinished last line is
// never delivered. Not thread-safe.
class WatchDecoder {
 public:
  static constexpr size_t kMaxEventBytes = size_t{16} << 20;

  // Objects lack the `dropped` members, as with Client::Without().
  explicit WatchDecoder(std::span<const std::string_view> dropped = {}) : dropped_(dropped) {}

  // An error ends the stream. An ERROR event is returned as its status, and is not delivered.
  absl::Status Feed(std::string_view chunk, absl::FunctionRef<void(WatchEvent)> deliver);

 private:
  const std::span<const std::string_view> dropped_;
  std::string unfinished_;
};

}  // namespace lockstep::kube
