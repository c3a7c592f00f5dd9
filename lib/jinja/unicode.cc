#include "lib/jinja/unicode.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "absl/strings/ascii.h"
#include "lib/jinja/failure.h"
#include "lib/jinja/text.h"
#include "re2/re2.h"

namespace jinja {
namespace {

PCRE2_SPTR Bytes(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

// Maps letter for letter, as `replacement` says, unless `text` has one that is `irregular`.
std::string ChangeCase(std::string_view text, std::string_view replacement, const RE2& irregular) {
  static const pcre2_code* const whole = [] {
    int error = 0;
    PCRE2_SIZE offset = 0;
    return pcre2_compile(Bytes("(?s).+"), PCRE2_ZERO_TERMINATED, PCRE2_UTF | PCRE2_UCP, &error,
                         &offset, nullptr);
  }();
  std::string result(2 * text.size() + 1, '\0');
  PCRE2_SIZE size = result.size();
  if (RE2::PartialMatch(text, irregular) ||
      pcre2_substitute(whole, Bytes(text), text.size(), 0, PCRE2_SUBSTITUTE_EXTENDED, nullptr,
                       nullptr, Bytes(replacement), replacement.size(),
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
