#include "lib/jinja/text.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <cstring>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "lib/jinja/failure.h"
#include "lib/jinja/runtime.h"
#include "re2/re2.h"

namespace jinja {
namespace {

bool Continues(char byte) { return (byte & 0xC0) == 0x80; }

bool EndsLine(char32_t c) {
  return (c >= '\n' && c <= '\r') || (c >= 0x1C && c <= 0x1E) || c == 0x85 || c == 0x2028 ||
         c == 0x2029;
}

void AddPart(std::vector<std::string_view>& parts, std::string_view part) {
  if (parts.size() == kMaxItems) TooLarge();
  parts.push_back(part);
}

std::string Backwards(std::string_view text) {
  std::string reversed;
  for (; !text.empty(); text.remove_suffix(Back(text).size())) reversed += Back(text);
  return reversed;
}

// The part of `text` that `part` is of `reversed`.
std::string_view Mirror(std::string_view part, std::string_view reversed, std::string_view text) {
  return text.substr(text.size() - (part.data() - reversed.data()) - part.size(), part.size());
}

}  // namespace

bool IsAscii(std::string_view text) {
  return std::ranges::all_of(text, [](char byte) { return (byte & 0x80) == 0; });
}

std::string_view Front(std::string_view text) {
  size_t size = 1;
  while (size < text.size() && Continues(text[size])) ++size;
  return text.substr(0, size);
}

std::string_view Back(std::string_view text) {
  size_t start = text.size() - 1;
  while (start > 0 && Continues(text[start])) --start;
  return text.substr(start);
}

char32_t CodePoint(std::string_view character) {
  const auto first = static_cast<unsigned char>(character[0]);
  if (character.size() == 1) return first;
  // It is not UTF-8, and stands for the replacement character.
  if (character.size() > 4) return 0xFFFD;
  char32_t code_point = first & (0x7F >> character.size());
  for (const char byte : character.substr(1)) code_point = code_point << 6 | (byte & 0x3F);
  return code_point;
}

std::string Encode(char32_t code_point) {
  if (code_point < 0x80) return {static_cast<char>(code_point)};
  if (code_point > 0x10FFFF || (code_point >= 0xD800 && code_point <= 0xDFFF)) {
    Unsupported("a code that stands for no character");
  }
  std::string bytes(code_point < 0x800 ? 2 : code_point < 0x10000 ? 3 : 4, '\0');
  for (size_t i = bytes.size() - 1; i > 0; --i, code_point >>= 6) {
    bytes[i] = static_cast<char>(0x80 | (code_point & 0x3F));
  }
  bytes[0] = static_cast<char>((0xF00 >> bytes.size()) | code_point);
  return bytes;
}

std::vector<std::string_view> Characters(std::string_view text) {
  std::vector<std::string_view> characters;
  for (; !text.empty(); text.remove_prefix(characters.back().size())) {
    characters.push_back(Front(text));
  }
  return characters;
}

size_t CountCharacters(std::string_view text) {
  return text.size() - std::ranges::count_if(text, Continues);
}

std::string_view Prefix(std::string_view text, size_t count) {
  size_t size = 0;
  for (; count > 0 && size < text.size(); --count) size += Front(text.substr(size)).size();
  return text.substr(0, size);
}

size_t Find(std::string_view text, std::string_view part, size_t from) {
  if (from + part.size() > text.size()) return kNowhere;
  if (part.empty()) return from;
  // Unlike std::string_view::find(), it is linear for every input.
  const void* found = memmem(text.data() + from, text.size() - from, part.data(), part.size());
  return found == nullptr ? kNowhere : static_cast<const char*>(found) - text.data();
}

size_t FindLast(std::string_view text, std::string_view part) {
  const size_t from_end = Find(Backwards(text), Backwards(part));
  return from_end == kNowhere ? kNowhere : text.size() - from_end - part.size();
}

bool IsSpace(std::string_view character) {
  const char32_t c = CodePoint(character);
  return EndsLine(c) || c == ' ' || c == '\t' || c == 0x1F || c == 0xA0 || c == 0x1680 ||
         (c >= 0x2000 && c <= 0x200A) || c == 0x202F || c == 0x205F || c == 0x3000;
}

std::string_view Strip(std::string_view text, Ends ends,
                       std::optional<std::string_view> characters) {
  absl::flat_hash_set<std::string_view> chosen;
  for (const std::string_view character : Characters(characters.value_or(""))) {
    chosen.insert(character);
  }
  const auto goes = [&](std::string_view c) {
    return characters ? chosen.contains(c) : IsSpace(c);
  };
  while (ends != Ends::kRight && !text.empty() && goes(Front(text))) {
    text.remove_prefix(Front(text).size());
  }
  while (ends != Ends::kLeft && !text.empty() && goes(Back(text))) {
    text.remove_suffix(Back(text).size());
  }
  return text;
}

std::vector<std::string_view> Split(std::string_view text,
                                    std::optional<std::string_view> separator, int64_t most) {
  std::vector<std::string_view> parts;
  most = std::max<int64_t>(most, -1);
  if (separator) {
    if (separator->empty()) Fail("the separator is empty");
    for (size_t at = 0; most-- != 0 && (at = Find(text, *separator)) != kNowhere;) {
      AddPart(parts, text.substr(0, at));
      text.remove_prefix(at + separator->size());
    }
    AddPart(parts, text);
    return parts;
  }
  while (!(text = Strip(text, Ends::kLeft)).empty()) {
    size_t size = most-- == 0 ? text.size() : 0;
    while (size < text.size() && !IsSpace(Front(text.substr(size)))) {
      size += Front(text.substr(size)).size();
    }
    AddPart(parts, text.substr(0, size));
    text.remove_prefix(size);
  }
  return parts;
}

std::vector<std::string_view> SplitFromRight(std::string_view text,
                                             std::optional<std::string_view> separator,
                                             int64_t most) {
  const std::string reversed = Backwards(text);
  const std::string reversed_separator = Backwards(separator.value_or(""));
  if (separator) separator = reversed_separator;
  std::vector<std::string_view> parts = Split(reversed, separator, most);
  for (std::string_view& part : parts) part = Mirror(part, reversed, text);
  std::ranges::reverse(parts);
  return parts;
}

std::vector<std::string_view> SplitLines(std::string_view text, bool keep_ends) {
  std::vector<std::string_view> lines;
  for (size_t at = 0; at < text.size();) {
    const std::string_view rest = text.substr(at);
    const size_t next = at + (rest.starts_with("\r\n") ? 2 : Front(rest).size());
    if (EndsLine(CodePoint(Front(rest)))) {
      AddPart(lines, text.substr(0, keep_ends ? next : at));
      text.remove_prefix(next);
      at = 0;
    } else {
      at = next;
    }
  }
  if (!text.empty()) AddPart(lines, text);
  return lines;
}

std::string Replace(std::string_view text, std::string_view old, std::string_view with,
                    int64_t most) {
  std::string result;
  most = std::max<int64_t>(most, -1);
  for (size_t at = 0; most-- != 0 && (at = Find(text, old)) != kNowhere;) {
    Append(result, text.substr(0, at));
    Append(result, with);
    text.remove_prefix(at + old.size());
    if (!old.empty()) continue;
    // The empty string is found before each character, and at the end.
    if (text.empty()) break;
    Append(result, Front(text));
    text.remove_prefix(Front(text).size());
  }
  Append(result, text);
  return result;
}

std::string Repeat(std::string_view text, int64_t times) {
  if (times <= 0 || text.empty()) return "";
  if (static_cast<size_t>(times) > kMaxBytes / text.size()) TooLarge();
  std::string result;
  while (times-- > 0) result += text;
  return result;
}

std::string Pad(std::string_view text, int64_t width, char align, std::string_view fill) {
  const int64_t room = std::max<int64_t>(width, 0) - static_cast<int64_t>(CountCharacters(text));
  const int64_t left = align == '<' ? 0 : align == '>' ? room : room / 2;
  return absl::StrCat(Repeat(fill, left), text, Repeat(fill, room - left));
}

std::string Center(std::string_view text, int64_t width, std::string_view fill) {
  const auto length = static_cast<int64_t>(CountCharacters(text));
  const bool leans_right = width > length && width % 2 == 1 && length % 2 == 0;
  return Pad(leans_right ? absl::StrCat(fill, text) : std::string(text), width, '^', fill);
}

namespace {

PCRE2_SPTR CodeUnits(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

// Maps letter for letter, as `replacement` says, unless `text` has one that is `irregular`.
std::string ChangeCase(std::string_view text, std::string_view replacement, const RE2& irregular) {
  static const pcre2_code* const whole = [] {
    int error = 0;
    PCRE2_SIZE offset = 0;
    return pcre2_compile(CodeUnits("(?s).+"), PCRE2_ZERO_TERMINATED, PCRE2_UTF | PCRE2_UCP, &error,
                         &offset, nullptr);
  }();
  std::string result(2 * text.size() + 1, '\0');
  PCRE2_SIZE size = result.size();
  if (RE2::PartialMatch(text, irregular) ||
      pcre2_substitute(whole, CodeUnits(text), text.size(), 0, PCRE2_SUBSTITUTE_EXTENDED, nullptr,
                       nullptr, CodeUnits(replacement), replacement.size(),
                       reinterpret_cast<PCRE2_UCHAR*>(result.data()), &size) < 0) {
    Unsupported("changing the case of a letter with special rules");
  }
  result.resize(size);
  return result;
}

}  // namespace

std::string Upper(std::string_view text) {
  if (IsAscii(text)) return absl::AsciiStrToUpper(text);
  static const RE2 irregular(
      R"([\x{131}\x{149}\x{17f}\x{1c4}-\x{1cc}\x{1f0}-\x{1f3}\x{345}\x{390}\x{3b0}\x{587})"
      R"(\x{10d0}-\x{10ff}\x{1e96}-\x{1e9a}\x{1f50}-\x{1fff}\x{2170}-\x{217f}\x{24d0}-\x{24e9})"
      R"(\x{fb00}-\x{fb17}])");
  return ChangeCase(Replace(text, "ß", "SS"), R"(\U$0)", irregular);
}

std::string Lower(std::string_view text) {
  if (IsAscii(text)) return absl::AsciiStrToLower(text);
  static const RE2 irregular(R"([\x{130}\x{3a3}\x{2160}-\x{216f}\x{24b6}-\x{24cf}\p{Lt}])");
  return ChangeCase(text, R"(\L$0)", irregular);
}

std::string Capitalize(std::string_view text) {
  if (text.empty()) return "";
  const std::string_view first = Front(text);
  return (first == "ß" ? "Ss" : Upper(first)) + Lower(text.substr(first.size()));
}

bool IsLower(std::string_view text) {
  static const RE2 lower(R"([^\p{Lu}\p{Lt}]*[\p{Ll}ªº][^\p{Lu}\p{Lt}]*)");
  return RE2::FullMatch(text, lower);
}

bool IsUpper(std::string_view text) {
  static const RE2 upper(R"([^\p{Ll}\p{Lt}ªº]*\p{Lu}[^\p{Ll}\p{Lt}ªº]*)");
  return RE2::FullMatch(text, upper);
}

bool IsAlpha(std::string_view text) {
  static const RE2 letters(R"(\pL+)");
  return RE2::FullMatch(text, letters);
}

bool IsAlphanumeric(std::string_view text) {
  static const RE2 letters_and_numbers(R"([\pL\pN]+)");
  return RE2::FullMatch(text, letters_and_numbers);
}

bool IsDecimal(std::string_view text) {
  static const RE2 digits(R"(\p{Nd}+)");
  return RE2::FullMatch(text, digits);
}

bool IsPrintable(std::string_view character) {
  if (character.size() == 1) return absl::ascii_isprint(character[0]);
  static const RE2 visible(R"([\pL\pM\pN\pP\pS])");
  return RE2::FullMatch(character, visible);
}

bool HasForeignDigit(std::string_view text) {
  if (IsAscii(text)) return false;
  static const RE2 foreign(R"([^\PN0-9])");
  return RE2::PartialMatch(text, foreign);
}

}  // namespace jinja
