#include "lib/manifest/scalar.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace lockstep::manifest {
namespace {

bool IsOneOf(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, text) != words.end();
}

// kubectl passes numbers through JSON text, where a whole number loses its fraction and one beyond
// 63 bits loses its precision.
Json FromDouble(double value) {
  if (value == std::trunc(value) && std::abs(value) < 0x1p63) return static_cast<int64_t>(value);
  return value;
}

std::optional<Json> ParseInteger(std::string_view text) {
  const bool negative = absl::ConsumePrefix(&text, "-");
  if (!negative) absl::ConsumePrefix(&text, "+");
  int base = 10;
  if (text.size() > 1 && text[0] == '0') {
    const char letter = absl::ascii_tolower(text[1]);
    base = letter == 'x' ? 16 : letter == 'b' ? 2 : 8;
    if (letter == 'x' || letter == 'b' || letter == 'o') text.remove_prefix(2);
  }
  uint64_t magnitude = 0;
  const char* const last = std::to_address(text.end());
  const auto [end, error] = std::from_chars(std::to_address(text.begin()), last, magnitude, base);
  if (error != std::errc() || end != last) return std::nullopt;
  constexpr uint64_t kLargest = std::numeric_limits<int64_t>::max();
  if (!negative) {
    return magnitude <= kLargest ? Json(static_cast<int64_t>(magnitude))
                                 : Json(static_cast<double>(magnitude));
  }
  if (magnitude > kLargest + 1) return std::nullopt;
  return Json(static_cast<int64_t>(0 - magnitude));
}

std::optional<Json> ParseFloat(std::string_view text) {
  double value = 0;
  if (text.find_first_not_of("0123456789+-.eE") != std::string_view::npos ||
      !absl::SimpleAtod(text, &value) || !std::isfinite(value)) {
    return std::nullopt;
  }
  return FromDouble(value);
}

}  // namespace

absl::StatusOr<Json> TypePlainScalar(std::string_view text) {
  if (IsOneOf(text, {"", "~", "null", "Null", "NULL"})) return Json();
  if (IsOneOf(text, {"y", "Y", "yes", "Yes", "YES", "on", "On", "ON", "true", "True", "TRUE"})) {
    return Json(true);
  }
  if (IsOneOf(text, {"n", "N", "no", "No", "NO", "off", "Off", "OFF", "false", "False", "FALSE"})) {
    return Json(false);
  }
  if (IsOneOf(text, {".nan", ".NaN", ".NAN", ".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF",
                     "-.inf", "-.Inf", "-.INF"})) {
    return absl::InvalidArgumentError("Kubernetes has no infinity or NaN; quote the value");
  }
  if (absl::ascii_isdigit(text[0]) || text[0] == '+' || text[0] == '-' || text[0] == '.') {
    const std::string digits = absl::StrReplaceAll(text, {{"_", ""}});
    if (std::optional<Json> number = ParseInteger(digits)) return *std::move(number);
    if (std::optional<Json> number = ParseFloat(digits)) return *std::move(number);
  }
  return Json(text);
}

}  // namespace lockstep::manifest
