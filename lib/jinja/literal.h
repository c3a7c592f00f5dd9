// Reads numbers and strings as Python writes them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lib/jinja/value.h"

namespace jinja {

// As int(text, base) and float(text). Nothing if Python would raise ValueError. They fail for a
// number that Python can hold and we cannot.
std::optional<Value> ParseInt(std::string_view text, int64_t base);
std::optional<Value> ParseFloat(std::string_view text);

// Fail for a number that is not finite, or does not fit.
Value Finite(double number);
Value Truncate(double number);

// The text between a string's quotes. With `as_json`, "\/" and surrogate pairs are understood too.
std::string Unescape(std::string_view text, bool as_json);

}  // namespace jinja
