#include "lib/manifest/source.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace lockstep::manifest {
namespace {

void AppendUtf8(char32_t point, std::string& text) {
  const int extra = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  text += static_cast<char>(extra == 0 ? point : (0xFF80 >> extra) | (point >> (6 * extra)));
  for (int i = extra - 1; i >= 0; --i) {
    text += static_cast<char>(0x80 | ((point >> (6 * i)) & 0x3F));
  }
}

// Without a byte-order mark, UTF-16 shows in the zero byte of its first character.
absl::StatusOr<std::string> ToUtf8(std::string_view bytes, std::string_view source) {
  if (bytes.size() < 2) return std::string(bytes);
  const bool big_endian = absl::ConsumePrefix(&bytes, "\xFE\xFF") || bytes[0] == '\0';
  if (!big_endian && !absl::ConsumePrefix(&bytes, "\xFF\xFE") && bytes[1] != '\0') {
    return std::string(absl::StripPrefix(bytes, "\xEF\xBB\xBF"));
  }
  const auto next_unit = [&]() -> char32_t {
    const auto high = static_cast<unsigned char>(bytes[big_endian ? 0 : 1]);
    const auto low = static_cast<unsigned char>(bytes[big_endian ? 1 : 0]);
    bytes.remove_prefix(2);
    return high << 8 | low;
  };
  std::string text;
  while (bytes.size() >= 2) {
    char32_t point = next_unit();
    if (point >= 0xD800 && point < 0xE000) {
      const char32_t low = bytes.size() >= 2 ? next_unit() : 0;
      if (point >= 0xDC00 || low < 0xDC00 || low >= 0xE000) {
        return ErrorAt(source, LineAt(text, text.size()), "invalid UTF-16");
      }
      point = 0x10000 + ((point - 0xD800) << 10) + (low - 0xDC00);
    }
    AppendUtf8(point, text);
  }
  if (!bytes.empty()) return ErrorAt(source, LineAt(text, text.size()), "truncated UTF-16");
  return text;
}

// Files that were joined with `cat` keep their byte-order marks, at the start of a line.
void DropInnerByteOrderMarks(std::string& text) {
  if (!absl::StrContains(text, "\n\xEF\xBB\xBF")) return;
  text = absl::StrReplaceAll(text, {{"\n\xEF\xBB\xBF", "\n"}});
}

}  // namespace

absl::Status ErrorAt(std::string_view source, size_t line, std::string_view message) {
  return absl::InvalidArgumentError(absl::StrCat(source, ":", line, ": ", message));
}

size_t LineAt(std::string_view text, size_t offset) {
  return 1 + std::ranges::count(text.substr(0, offset), '\n');
}

absl::StatusOr<std::string> DecodeText(std::string_view bytes, std::string_view source) {
  ASSIGN_OR_RETURN(std::string text, ToUtf8(bytes, source));
  DropInnerByteOrderMarks(text);
  return text;
}

}  // namespace lockstep::manifest
