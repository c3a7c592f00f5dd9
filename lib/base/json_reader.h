// Parsing a large document without building the parts that nobody reads. Building a Json takes
// most of the time of parsing, and ten times the memory of its text.
#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "lib/base/json.h"

namespace lockstep {

struct JsonFilter {
  // A member of the top-level object, or empty for the document itself. If it is an array, the
  // rest applies to each of its items.
  std::string_view subject;
  // The members of the subject to leave out, each two levels down, as "metadata.managedFields".
  std::span<const std::string_view> dropped;
  // If set, each item of the subject goes here once it is complete, and is not kept. After an
  // error, discard the items that were visited.
  std::function<void(Json item)> visit;
  // Keeps going when something nests too deeply, so that one bad object cannot hide all others of
  // a list or a watch. Its innermost levels are lost, but what is kept still passes kMaxJsonDepth,
  // so whoever parses it again refuses it.
  bool cuts_deep_values = false;
};

// Errors are those of ParseJson().
absl::StatusOr<Json> ParseJson(std::string_view text, const JsonFilter& filter);

}  // namespace lockstep
