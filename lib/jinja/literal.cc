#include "lib/jinja/literal.h"

#include <charconv>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "lib/jinja/failure.h"
#include "lib/jinja/text.h"
#include "lib/jinja/unicode.h"

namespace jinja {
namespace {

// Takes the white space, the sign and the case from a number's text.
struct Numeral {
  explicit Numeral(std::string_view text) {
    if (HasForeignDigit(text)) Unsupported("a digit outside ASCII");
    text = Strip(text, Ends::kBoth);
    negative = text.starts_with('-');
    if (negative || text.starts_with('+')) text.remove_prefix(1);
    digits = absl::AsciiStrToLower(text);
  }

  // False if one is not between two digits.
  bool DropUnderscores(bool (*is_digit)(unsigned char)) {
    for (size_t at = digits.find('_'); at != kNowhere; at = digits.find('_', at + 1)) {
      if (at == 0 || !is_digit(digits[at - 1]) || !is_digit(digits[at + 1])) return false;
    }
    std::erase(digits, '_');
    return !digits.empty();
  }

  bool negative;
  std::string digits;
};

// Takes from `least` to `most` digits off the front of `text`.
char32_t TakeCode(std::string_view& text, int base, size_t least, size_t most) {
  uint32_t code = 0;
  const std::string_view digits = text.substr(0, most);
  const size_t size =
      std::from_chars(digits.begin(), digits.end(), code, base).ptr - digits.begin();
  if (size < least) Fail("an escape in the string lacks digits");
  text.remove_prefix(size);
  return code;
}

}  // namespace

std::optional<Value> ParseInt(std::string_view text, int64_t base) {
  Numeral numeral(text);
  std::string& digits = numeral.digits;
  for (const auto& [prefix, its_base] : {std::pair{"0x", 16}, {"0o", 8}, {"0b", 2}}) {
    if ((base != 0 && base != its_base) || !digits.starts_with(prefix)) continue;
    digits.erase(0, digits[2] == '_' ? 3 : 2);
    base = its_base;
    break;
  }
  if (base == 0 && digits.starts_with('0') && digits.find_first_not_of("0_") != kNowhere) return {};
  if (base == 0) base = 10;
  if (base < 2 || base > 36 || !numeral.DropUnderscores(absl::ascii_isalnum)) return {};
  if (digits[0] == '-') return {};
  if (numeral.negative) digits.insert(0, "-");
  int64_t number = 0;
  const char* const last = digits.data() + digits.size();
  const auto [end, error] = std::from_chars(digits.data(), last, number, static_cast<int>(base));
  if (end != last) return {};
  if (error != std::errc()) Unsupported("an integer of more than 63 bits");
  return number;
}

std::optional<Value> ParseFloat(std::string_view text) {
  Numeral numeral(text);
  const std::string& digits = numeral.digits;
  if (digits == "nan" || digits == "inf" || digits == "infinity") return Finite(NAN);
  double number = 0;
  const bool valid = numeral.DropUnderscores(absl::ascii_isdigit) &&
                     digits.find_first_not_of("0123456789.e+-") == kNowhere && digits[0] != '-' &&
                     digits[0] != '+' && absl::SimpleAtod(digits, &number);
  if (!valid) return {};
  return Finite(numeral.negative ? -number : number);
}

Value Finite(double number) {
  if (!std::isfinite(number)) Unsupported("a number that is not finite");
  return number;
}

Value Truncate(double number) {
  if (!(std::abs(number) < 0x1p63)) Unsupported("an integer of more than 63 bits");
  return static_cast<int64_t>(number);
}

std::string Unescape(std::string_view text, bool as_json) {
  constexpr std::string_view kLetters = "abfnrtv\\'\"";
  constexpr std::string_view kMeanings = "\a\b\f\n\r\t\v\\'\"";
  std::string result;
  for (size_t at = 0; (at = text.find('\\')) != kNowhere;) {
    result += text.substr(0, at);
    text.remove_prefix(at + 1);
    const char letter = text[0];
    if (letter >= '0' && letter <= '7') {
      result += Encode(TakeCode(text, 8, 1, 3));
      continue;
    }
    text.remove_prefix(1);
    if (const size_t known = kLetters.find(letter); known != kNowhere) {
      result += kMeanings[known];
    } else if (letter == 'x' || letter == 'u' || letter == 'U') {
      const size_t size = letter == 'x' ? 2 : letter == 'u' ? 4 : 8;
      char32_t code = TakeCode(text, 16, size, size);
      if (as_json && code >= 0xD800 && code < 0xDC00 && absl::ConsumePrefix(&text, "\\u")) {
        code = 0x10000 + ((code & 0x3FF) << 10) + (TakeCode(text, 16, 4, 4) & 0x3FF);
      }
      result += Encode(code);
    } else if (letter == 'N' || !absl::ascii_isascii(letter)) {
      Unsupported("\\N, or a backslash before a character outside ASCII,");
    } else if (letter != '\n') {
      if (!as_json || letter != '/') result += '\\';
      result += letter;
    }
  }
  return result += text;
}

}  // namespace jinja
