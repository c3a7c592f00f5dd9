// JSON without exceptions: parsing that never quotes its input, and lookups that treat a missing
// or mistyped field as absent.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace lockstep {

using Json = nlohmann::json;
using StringMap = std::map<std::string, std::string, std::less<>>;

// Deeper documents are refused, so that code may recurse over whatever was parsed.
inline constexpr int kMaxJsonDepth = 200;

// INVALID_ARGUMENT gives the offset of the error but no text, which may be secret.
absl::StatusOr<Json> ParseJson(std::string_view text);

// Compact, with sorted keys: equal values give equal text. Invalid UTF-8 becomes U+FFFD.
std::string DumpJson(const Json& value);

// Null where the path leads nowhere. Iterating over null visits nothing.
const Json& AtPath(const Json& root, std::initializer_list<std::string_view> path);
const std::string& AsString(const Json& value);
// Null, or an empty string, list or map. Json::empty() is false for every string.
bool IsBlank(const Json& value);

// The string members of an object, and the string items of an array.
StringMap AsStringMap(const Json& value);
std::vector<std::string> AsStrings(const Json& value);

// At(pod, "spec", "volumes"). The result points into `root`.
template <typename... Keys>
const Json& At(const Json& root, const Keys&... keys) {
  return AtPath(root, {std::string_view(keys)...});
}

// Empty where absent.
template <typename... Keys>
const std::string& StringAt(const Json& root, const Keys&... keys) {
  return AsString(At(root, keys...));
}

template <typename... Keys>
std::optional<int64_t> IntAt(const Json& root, const Keys&... keys) {
  const Json& value = At(root, keys...);
  return value.is_number_integer() ? std::optional(value.get<int64_t>()) : std::nullopt;
}

template <typename... Keys>
std::optional<bool> BoolAt(const Json& root, const Keys&... keys) {
  const Json& value = At(root, keys...);
  return value.is_boolean() ? std::optional(value.get<bool>()) : std::nullopt;
}

}  // namespace lockstep
