#include "lib/jinja/print.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "lib/jinja/literal.h"
#include "lib/jinja/operators.h"
#include "lib/jinja/serialize.h"
#include "lib/jinja/text.h"
#include "re2/re2.h"

namespace jinja {
namespace {

std::string Escaped(std::string_view character, char quote) {
  const uint32_t code = CodePoint(character);
  if (character[0] == quote || code == '\\') return absl::StrCat("\\", character);
  if (code == '\n') return "\\n";
  if (code == '\r') return "\\r";
  if (code == '\t') return "\\t";
  if (IsPrintable(character)) return std::string(character);
  if (code <= 0xFF) return absl::StrFormat("\\x%02x", code);
  return code <= 0xFFFF ? absl::StrFormat("\\u%04x", code) : absl::StrFormat("\\U%08x", code);
}

struct ReprWriter {
  void Write(Value value) {
    const Runtime::Descent descent(runtime);
    switch (value.type()) {
      case Type::kNone:
        return Append(text, "None");
      case Type::kBool:
        return Append(text, IsTrue(value) ? "True" : "False");
      case Type::kInt:
        return Append(text, absl::StrCat(value.integer()));
      case Type::kFloat:
        return Append(text, FloatRepr(value.number()));
      case Type::kString:
        return WriteString(value);
      case Type::kList:
      case Type::kTuple:
        return WriteItems(value);
      case Type::kDict:
        return WriteEntries(value.dict());
      default:
        if (IsBlank(value)) Unsupported("an if without else in a list or map that is printed");
        Unsupported("printing ", Describe(Defined(value).type()));
    }
  }

  void WriteString(Value value) {
    if (value.is_markup()) Unsupported("printing a list or map of text that is escaped for HTML");
    const std::string_view string = value.string();
    const bool has_only_single = string.find('\'') != kNowhere && string.find('"') == kNowhere;
    const char quote = has_only_single ? '"' : '\'';
    text += quote;
    for (const std::string_view each : Characters(string)) Append(text, Escaped(each, quote));
    text += quote;
  }

  void WriteItems(Value value) {
    NotePrinted(value.list().sharing);
    // Ansible writes one as a list or as a tuple, depending on what else the template writes.
    if (is_output && value.list().is_group) Unsupported("printing a whole group of groupby");
    const bool as_tuple = value.is(Type::kTuple) && !is_output;
    text += as_tuple ? '(' : '[';
    for (std::string_view separator; const Value item : value.items()) {
      text += std::exchange(separator, ", ");
      Write(item);
    }
    text += !as_tuple ? "]" : value.items().size() == 1 ? ",)" : ")";
  }

  void WriteEntries(Dict& dict) {
    NotePrinted(dict.sharing);
    text += '{';
    for (std::string_view separator;
         const auto& [key, value] : EntriesOf(runtime, dict, sort_keys)) {
      text += std::exchange(separator, ", ");
      Write(key);
      text += ": ";
      Write(value);
    }
    text += '}';
  }

  void NotePrinted(Sharing& sharing) const {
    if (is_output && sharing == Sharing::kSettled) sharing = Sharing::kFrozen;
  }

  Runtime& runtime;
  bool is_output = false;
  bool sort_keys = false;
  std::string text;
};

std::string_view Print(Runtime& runtime, Value value, bool is_output) {
  if (value.is_string()) return value.string();
  const bool plain = runtime.settings.plain();
  if (IsBlank(value) || (value.is_none() && (plain || is_output))) return "";
  if (value.is(Type::kBool) && !plain) return IsTrue(value) ? "True" : "False";
  if (plain) return runtime.Keep(ToJson(runtime, value, kCompactJson)).string();
  ReprWriter writer{.runtime = runtime, .is_output = is_output};
  writer.Write(value);
  return runtime.Keep(writer.text).string();
}

}  // namespace

std::string_view ToText(Runtime& runtime, Value value) { return Print(runtime, value, false); }

std::string_view ToOutput(Runtime& runtime, Value value) { return Print(runtime, value, true); }

std::string Repr(Runtime& runtime, Value value, bool sort_keys) {
  ReprWriter writer{.runtime = runtime, .sort_keys = sort_keys};
  writer.Write(value);
  runtime.Charge(writer.text.size());
  return std::move(writer.text);
}

std::string FloatRepr(double number) {
  const double size = std::abs(number);
  const bool fixed = size == 0 || (size >= 1e-4 && size < 1e16);
  std::array<char, 32> digits{};
  const auto format = fixed ? std::chars_format::fixed : std::chars_format::scientific;
  std::string text(digits.data(), std::to_chars(digits.begin(), digits.end(), number, format).ptr);
  return fixed && text.find('.') == kNowhere ? text + ".0" : text;
}

std::vector<Dict::Entry> EntriesOf(Runtime& runtime, Dict& dict, bool sorted) {
  runtime.ChargeSteps(dict.size());
  std::vector<Dict::Entry> entries(dict.entries().begin(), dict.entries().end());
  const auto less = [&](Value a, Value b) { return std::is_lt(Order(runtime, a, b)); };
  // What came from JSON is in order already.
  if (sorted && !std::ranges::is_sorted(entries, less, &Dict::Entry::first)) {
    std::ranges::stable_sort(entries, less, &Dict::Entry::first);
  }
  return entries;
}

namespace {

// How one value is to look. Both ways of formatting come down to this.
struct Spec {
  std::string_view fill = " ";
  // '=' pads between the sign and the digits.
  char align = '>';
  std::string_view sign_if_positive;
  bool alternate = false;
  int width = 0;
  std::string_view thousands;
  std::optional<int> precision;
  char type = 's';
};

int Count(std::string_view digits) {
  int count = 0;
  if (!digits.empty() && (!absl::SimpleAtoi(digits, &count) || count > int{kMaxBytes})) TooLarge();
  return count;
}

std::string Digits(int64_t number, const Spec& spec) {
  const int base = spec.type == 'd' ? 10 : spec.type == 'o' ? 8 : spec.type == 'b' ? 2 : 16;
  const uint64_t size = number < 0 ? -static_cast<uint64_t>(number) : number;
  std::array<char, 64> digits{};
  const std::string text(digits.data(),
                         std::to_chars(digits.begin(), digits.end(), size, base).ptr);
  return Pad(spec.type == 'X' ? absl::AsciiStrToUpper(text) : text, spec.precision.value_or(0), '>',
             "0");
}

std::string Digits(double number, const Spec& spec) {
  if (spec.alternate) Unsupported("# in the format of a float");
  const int precision = spec.precision.value_or(6);
  if (precision > 100) Unsupported("a precision of more than 100");
  const double size = std::abs(number);
  std::string text;
  switch (absl::ascii_tolower(spec.type)) {
    case 'f':
      return absl::StrFormat("%.*f", precision, size);
    case '%':
      return absl::StrFormat("%.*f%%", precision, Finite(100 * size).number());
    case 'e':
      text = absl::StrFormat("%.*e", precision, size);
      break;
    case 'g':
      text = absl::StrFormat("%.*g", precision, size);
      break;
    default:
      if (spec.precision) Unsupported("a precision without a type, such as f,");
      return FloatRepr(size);
  }
  return absl::ascii_isupper(spec.type) ? absl::AsciiStrToUpper(text) : text;
}

std::string FormatNumber(Value number, const Spec& spec) {
  if (!number.is_number()) Mistyped("a number", number);
  const bool is_whole = absl::StrContains("dboxX", spec.type);
  std::string digits = is_whole ? Digits(IntOf(number), spec) : Digits(number.number(), spec);
  if (!spec.thousands.empty()) {
    if ((is_whole && spec.type != 'd') || spec.fill == "0") Unsupported("this use of a separator");
    for (size_t end = std::min(digits.find_first_not_of("0123456789"), digits.size()); end > 3;) {
      digits.insert(end -= 3, spec.thousands);
    }
  }
  std::string prefix(std::signbit(number.number()) ? "-" : spec.sign_if_positive);
  if (spec.alternate && spec.type != 'd') prefix += {'0', spec.type};
  if (spec.align != '=') return Pad(prefix + digits, spec.width, spec.align, spec.fill);
  return prefix + Pad(digits, spec.width - std::ssize(prefix), '>', spec.fill);
}

std::string FormatText(std::string_view text, const Spec& spec) {
  return Pad(Prefix(text, spec.precision.value_or(text.size())), spec.width, spec.align, spec.fill);
}

std::string PercentField(Runtime& runtime, Value value, std::string_view flags, Spec spec) {
  if (absl::StrContains(flags, '-')) spec.align = '<';
  if (spec.type == 's') return FormatText(ToText(runtime, value), spec);
  if (spec.type == 'r') return FormatText(Repr(runtime, value), spec);
  if (absl::StrContains("diu", spec.type)) {
    spec.type = 'd';
    if (value.is(Type::kFloat)) value = Truncate(value.number());
  } else if (!absl::StrContains("oxXeEfFgG", spec.type)) {
    Unsupported("this kind of % field");
  }
  if (absl::StrContains(flags, '0') && spec.align == '>') {
    spec.fill = "0";
    spec.align = '=';
  }
  spec.sign_if_positive = absl::StrContains(flags, '+')   ? "+"
                          : absl::StrContains(flags, ' ') ? " "
                                                          : "";
  spec.alternate = absl::StrContains(flags, '#');
  return FormatNumber(value, spec);
}

std::string BraceField(Runtime& runtime, Value value, std::string_view written) {
  if (written.empty()) return std::string(ToText(runtime, value));
  static const RE2 kSpec(
      R"((?:(.)?([<>^=]))?([-+ ]?)(#?)(0?)(\d*)([,_]?)(?:\.(\d+))?([sdboxXeEfFgG%]?))");
  std::string_view fill, align, sign, alternate, zero, width, thousands, precision, type;
  if (!RE2::FullMatch(written, kSpec, &fill, &align, &sign, &alternate, &zero, &width, &thousands,
                      &precision, &type)) {
    Unsupported("this format in a {} field");
  }
  Spec spec{.fill = !fill.empty()   ? fill
                    : !zero.empty() ? zero
                                    : " ",
            .align = !align.empty()      ? align[0]
                     : value.is_string() ? '<'
                     : zero.empty()      ? '>'
                                         : '=',
            .sign_if_positive = sign == "-" ? "" : sign,
            .alternate = !alternate.empty(),
            .width = Count(width),
            .thousands = thousands,
            .type = !type.empty()    ? type[0]
                    : value.is_int() ? 'd'
                                     : ' '};
  if (!precision.empty()) spec.precision = Count(precision);
  const bool is_for_numbers = !sign.empty() || spec.alternate || !thousands.empty() ||
                              spec.align == '=' || !absl::StrContains("s ", spec.type);
  if (value.is_string() && !is_for_numbers) return FormatText(value.string(), spec);
  if (spec.type == 's') Mistyped("a string", value);
  if (spec.precision && absl::StrContains("dboxX", spec.type)) Fail("an integer has no precision");
  return FormatNumber(value, spec);
}

}  // namespace

std::string FormatWithPercent(Runtime& runtime, std::string_view format, Value values) {
  static const RE2 kField(R"(%(?:\(([^()]*)\))?([-+ #0]*)(\d*)(\.\d*)?[hlL]?([a-zA-Z]))");
  runtime.Charge(format.size());
  std::span<const Value> unused = values.is(Type::kTuple) ? values.items() : std::span(&values, 1);
  std::string result;
  for (size_t at = 0; (at = format.find('%')) != kNowhere;) {
    runtime.ChargeSteps(4);
    Append(result, format.substr(0, at));
    format.remove_prefix(at);
    if (absl::ConsumePrefix(&format, "%%")) {
      result += '%';
      continue;
    }
    std::string_view key, flags, width, precision, type;
    if (!RE2::Consume(&format, kField, &key, &flags, &width, &precision, &type)) {
      Unsupported("this kind of % field");
    }
    Spec spec{.width = Count(width), .type = type[0]};
    if (!precision.empty()) spec.precision = Count(precision.substr(1));
    std::optional<Value> value;
    if (key.data() != nullptr) {
      if (!values.is_dict()) Mistyped("a map", values);
      value = values.dict().Find(Value::View(key));
      unused = {};
    } else if (!unused.empty()) {
      value = unused.front();
      unused = unused.subspan(1);
    }
    if (!value) Fail("the format has a field for which there is no value");
    Append(result, PercentField(runtime, *value, flags, spec));
  }
  // Python lets anything that takes a key or an index go unused.
  const bool may_go_unused = values.is_dict() || values.is(Type::kList) || values.is(Type::kRange);
  if (!unused.empty() && !may_go_unused) Fail("the format has no field for one of the values");
  Append(result, format);
  return result;
}

std::string FormatWithBraces(const Call& call) {
  static const RE2 kField(R"(\{(\w*)(?:!([rs]))?(?::([^{}]*))?\})");
  std::string_view format = call.String(0);
  const std::span<const Value> positional = call.From(1);
  size_t counted = 0;
  bool has_numbered = false;
  std::string result;
  for (size_t at = 0; (at = format.find_first_of("{}")) != kNowhere;) {
    call.runtime.ChargeSteps(4);
    Append(result, format.substr(0, at));
    format.remove_prefix(at);
    if (format.starts_with("{{") || format.starts_with("}}")) {
      result += format[0];
      format.remove_prefix(2);
      continue;
    }
    std::string_view name, conversion, spec;
    if (!RE2::Consume(&format, kField, &name, &conversion, &spec)) {
      Unsupported("this kind of {} field");
    }
    std::optional<Value> value = call.Keyword(name);
    if (size_t index = 0; name.empty() || absl::SimpleAtoi(name, &index)) {
      has_numbered |= !name.empty();
      if (name.empty()) index = counted++;
      if (has_numbered && counted > 0) Fail("some fields have numbers, and some do not");
      if (index < positional.size()) value = positional[index];
    }
    if (!value) Fail("the format has a field for which there is no value");
    if (conversion == "r") value = call.Keep(Repr(call.runtime, *value));
    if (conversion == "s") value = Value::View(ToText(call.runtime, *value));
    Append(result, BraceField(call.runtime, *value, spec));
  }
  Append(result, format);
  return result;
}

}  // namespace jinja
