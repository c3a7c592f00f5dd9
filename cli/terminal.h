// Text for a terminal.
#pragma once

#include <string>
#include <string_view>

namespace lockstep::cli {

// Standard output is a terminal, and NO_COLOR is not set.
bool WantsColour();

// Spells out control characters other than tabs, so that a user's text cannot steer a terminal or
// begin a line of its own.
std::string Printable(std::string_view text);

enum class Style { kBold = 1, kRed = 31, kGreen = 32, kYellow = 33, kCyan = 36 };

// Its results are Printable().
struct Painter {
  std::string operator()(Style style, std::string_view text) const;
  // A line of a unified diff.
  std::string DiffLine(std::string_view line) const;

  bool colour = false;
};

}  // namespace lockstep::cli
