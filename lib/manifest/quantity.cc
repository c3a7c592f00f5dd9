#include "lib/manifest/quantity.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

namespace lockstep::manifest {

std::optional<double> ParseQuantity(const Json& value) {
  if (value.is_number()) return value.get<double>();
  static constexpr std::pair<std::string_view, double> kUnits[] = {
      {"Ki", 0x1p10}, {"Mi", 0x1p20}, {"Gi", 0x1p30}, {"Ti", 0x1p40},
      {"Pi", 0x1p50}, {"Ei", 0x1p60}, {"n", 1e-9},    {"u", 1e-6},
      {"m", 1e-3},    {"k", 1e3},     {"M", 1e6},     {"G", 1e9},
      {"T", 1e12},    {"P", 1e15},    {"E", 1e18},    {"", 1}};
  std::string_view digits = AsString(value);
  const auto* unit = std::ranges::find_if(
      kUnits, [&](const auto& each) { return absl::ConsumeSuffix(&digits, each.first); });
  double number = 0;
  if (!absl::SimpleAtod(digits, &number)) return std::nullopt;
  // Quantities are exact to a billionth, and doubles are not.
  return std::round(number * unit->second * 1e9) / 1e9;
}

}  // namespace lockstep::manifest
