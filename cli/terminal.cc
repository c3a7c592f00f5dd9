#include "cli/terminal.h"

#include <unistd.h>

#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace lockstep::cli {

bool WantsColour() {
  const char* refusal = std::getenv("NO_COLOR");
  return isatty(STDOUT_FILENO) != 0 && (refusal == nullptr || *refusal == '\0');
}

std::string Printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    // U+0080 to U+009F are control characters too.
    const bool is_wide = text.size() > 1 && text[0] == '\xC2' && (text[1] & 0xE0) == 0x80;
    const std::string_view character = text.substr(0, is_wide ? 2 : 1);
    if (is_wide || (absl::ascii_iscntrl(text[0]) && text[0] != '\t')) {
      shown += absl::CHexEscape(character);
    } else {
      shown += character;
    }
    text.remove_prefix(character.size());
  }
  return shown;
}

std::string Painter::operator()(Style style, std::string_view text) const {
  if (!colour) return Printable(text);
  return absl::StrCat("\033[", static_cast<int>(style), "m", Printable(text), "\033[0m");
}

std::string Painter::DiffLine(std::string_view line) const {
  if (line.starts_with('-')) return (*this)(Style::kRed, line);
  if (line.starts_with('+')) return (*this)(Style::kGreen, line);
  return line.starts_with('@') ? (*this)(Style::kCyan, line) : Printable(line);
}

}  // namespace lockstep::cli
