// Values to and from JSON.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lib/jinja/runtime.h"

namespace jinja {

// The defaults are those of Python's json.dumps().
struct JsonStyle {
  // With one, each item has a line of its own.
  std::optional<std::string_view> indent;
  std::string_view comma = ", ";
  std::string_view colon = ": ";
  bool sort_keys = false;
  bool only_ascii = true;
  // Otherwise as nlohmann::json writes them, which differs in where exponents begin.
  bool python_floats = true;
};

// What the plain dialect prints.
inline constexpr JsonStyle kCompactJson = {
    .comma = ",", .colon = ":", .sort_keys = true, .only_ascii = false, .python_floats = false};

std::string ToJson(Runtime& runtime, Value value, const JsonStyle& style);

// An object's keys keep their order.
Value FromJson(Runtime& runtime, std::string_view text);

}  // namespace jinja
