#include "services/naming/template_functions.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "absl/numeric/int128.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "re2/re2.h"

namespace lockstep::naming {
namespace {

using Result = absl::StatusOr<Json>;

constexpr int64_t kMaxItems = 100'000;

absl::Status Refuse(std::string_view why) { return absl::InvalidArgumentError(why); }
absl::Status TooLarge() { return Refuse("the result is too large"); }

const std::string& Text(const Json* value) { return AsString(*value); }
int64_t Integer(const Json* value) { return value->get<int64_t>(); }
double Real(const Json* value) { return value->get<double>(); }

// Empty if `value` fits the parameter, and otherwise what was expected.
std::string_view Misfit(char parameter, const Json& value) {
  switch (parameter) {
    case 's':
      return value.is_string() ? "" : "a string";
    case 'i':
      return value.is_number_integer() ? "" : "an integer";
    case 'n':
      return value.is_number() ? "" : "a number";
    case 'l':
      return value.is_array() ? "" : "a list";
    case 'm':
      return value.is_object() ? "" : "a map";
    default:
      return "";
  }
}

Result Finite(double value) {
  if (!std::isfinite(value)) return Refuse("the result is not a finite number");
  return Json(value);
}

Result Whole(double value) {
  if (!(std::abs(value) < 0x1p63)) return TooLarge();
  return Json(static_cast<int64_t>(value));
}

template <typename Operation>
Result Arithmetic(Arguments a) {
  if (!a[0]->is_number_integer() || !a[1]->is_number_integer()) {
    return Finite(Operation()(Real(a[0]), Real(a[1])));
  }
  const absl::int128 exact = Operation()(absl::int128(Integer(a[0])), absl::int128(Integer(a[1])));
  if (exact != static_cast<int64_t>(exact)) return TooLarge();
  return Json(static_cast<int64_t>(exact));
}

Result Add(Arguments a) {
  if (a[0]->is_string() && a[1]->is_string()) return Json(Text(a[0]) + Text(a[1]));
  if (a[0]->is_number() && a[1]->is_number()) return Arithmetic<std::plus<>>(a);
  return Refuse("needs two numbers or two strings; convert one with int() or string()");
}

Result Power(Arguments a) {
  const double power = std::pow(Real(a[0]), Real(a[1]));
  const bool whole = a[0]->is_number_integer() && a[1]->is_number_integer() && Real(a[1]) >= 0;
  return whole ? Whole(power) : Finite(power);
}

Result Modulo(Arguments a) {
  if (Integer(a[1]) == 0) return Refuse("division by zero");
  return Json(static_cast<int64_t>(absl::int128(Integer(a[0])) % Integer(a[1])));
}

template <typename Comparison>
Result Compare(Arguments a) {
  if ((a[0]->is_string() && a[1]->is_string()) || (a[0]->is_number() && a[1]->is_number())) {
    return Json(Comparison()(*a[0], *a[1]));
  }
  return Refuse("needs two numbers or two strings; convert one with int()");
}

Result Contains(Arguments a) {
  if (a[1]->is_array()) return Json(std::find(a[1]->begin(), a[1]->end(), *a[0]) != a[1]->end());
  if (a[0]->is_string() && a[1]->is_object()) return Json(a[1]->contains(Text(a[0])));
  if (a[0]->is_string() && a[1]->is_string()) {
    return Json(absl::StrContains(Text(a[1]), Text(a[0])));
  }
  return Refuse("looks for an item in a list, a key in a map, or a string in a string");
}

Result ToFloat(Arguments a) {
  double value = 0;
  if (a[0]->is_number()) return Json(Real(a[0]));
  if (!absl::SimpleAtod(Text(a[0]), &value)) return Refuse("the value is not a number");
  return Finite(value);
}

Result ToInt(Arguments a) {
  int64_t value = 0;
  if (a[0]->is_number_integer()) return *a[0];
  if (absl::SimpleAtoi(Text(a[0]), &value)) return Json(value);
  ASSIGN_OR_RETURN(const Json real, ToFloat(a));
  return Whole(Real(&real));
}

Result Round(Arguments a) {
  if (Integer(a[1]) == 0) return Whole(std::round(Real(a[0])));
  const double scale = std::pow(10.0, Real(a[1]));
  return Finite(std::round(Real(a[0]) * scale) / scale);
}

Result Range(Arguments a) {
  if (Integer(a[0]) > kMaxItems) return TooLarge();
  Json numbers = Json::array();
  for (int64_t i = 0; i < Integer(a[0]); ++i) numbers.push_back(i);
  return numbers;
}

Result Sort(Arguments a) {
  auto items = a[0]->get<Json::array_t>();
  std::stable_sort(items.begin(), items.end());
  return Json(std::move(items));
}

template <bool kLast>
Result End(Arguments a) {
  if (a[0]->empty()) return absl::NotFoundError("the list is empty");
  return kLast ? a[0]->back() : a[0]->front();
}

template <bool kLargest>
Result Extreme(Arguments a) {
  ASSIGN_OR_RETURN(const Json sorted, Sort(a));
  return End<kLargest>({&sorted});
}

Result Join(Arguments a) {
  std::string joined;
  std::string_view separator;
  for (const Json& item : *a[0]) {
    absl::StrAppend(&joined, separator, ToText(item));
    if (joined.size() > kMaxOutputBytes) return TooLarge();
    separator = Text(a[1]);
  }
  return Json(std::move(joined));
}

Result Split(Arguments a) {
  if (Text(a[1]).empty()) return Refuse("the text to look for is empty");
  Json parts = Json::array();
  for (const std::string_view part : absl::StrSplit(Text(a[0]), Text(a[1]))) {
    if (parts.size() == kMaxItems) return TooLarge();
    parts.push_back(part);
  }
  return parts;
}

Result Replace(Arguments a) {
  ASSIGN_OR_RETURN(const Json parts, Split(a));
  return Join({&parts, a[2]});
}

Result Indent(Arguments a) {
  if (Integer(a[1]) < 0 || Integer(a[1]) > 1000) return Refuse("the width must be 0 to 1000");
  const Json newline = "\n";
  const Json indented = "\n" + std::string(Integer(a[1]), ' ');
  return Replace({a[0], &newline, &indented});
}

Result Capitalize(Arguments a) {
  std::string text = absl::AsciiStrToLower(Text(a[0]));
  if (!text.empty()) text[0] = absl::ascii_toupper(text[0]);
  return Json(std::move(text));
}

Result FromBase64(Arguments a) {
  const std::optional<std::string> bytes = DecodeBase64(Text(a[0]));
  if (!bytes) return Refuse("the value is not base64");
  if (!IsUtf8(*bytes)) return Refuse("the result is not text");
  return Json(*bytes);
}

Result FromJson(Arguments a) {
  if (Text(a[0]).size() > kMaxOutputBytes) return TooLarge();
  return ParseJson(Text(a[0]));
}

Result ShellQuote(Arguments a) {
  return Json(absl::StrCat("'", absl::StrReplaceAll(ToText(*a[0]), {{"'", R"('\'')"}}), "'"));
}

Result Length(Arguments a) {
  if (a[0]->is_string()) return Json(Text(a[0]).size());
  if (a[0]->is_structured()) return Json(a[0]->size());
  return Refuse("needs a string, a list or a map");
}

template <bool (Json::*kTest)() const noexcept>
Result Is(Arguments a) {
  return Json((a[0]->*kTest)());
}

constexpr Function kFunctions[] = {
    {"+", "**", Add},
    {"-", "nn", Arithmetic<std::minus<>>},
    {"*", "nn", Arithmetic<std::multiplies<>>},
    {"/", "nn", [](Arguments a) { return Finite(Real(a[0]) / Real(a[1])); }},
    {"^", "nn", Power},
    {"%", "ii", Modulo},
    {"==", "**", [](Arguments a) -> Result { return Json(*a[0] == *a[1]); }},
    {"!=", "**", [](Arguments a) -> Result { return Json(*a[0] != *a[1]); }},
    {"<", "**", Compare<std::less<>>},
    {"<=", "**", Compare<std::less_equal<>>},
    {">", "**", Compare<std::greater<>>},
    {">=", "**", Compare<std::greater_equal<>>},
    {"in", "**", Contains},
    {"not", "*", [](Arguments a) -> Result { return Json(!IsTruthy(*a[0])); }},

    {"quote", "*", [](Arguments a) -> Result { return Json(DumpJson(ToText(*a[0]))); }},
    {"shellQuote", "*", ShellQuote},
    {"toJson", "*", [](Arguments a) -> Result { return Json(DumpJson(*a[0])); }},
    {"fromJson", "s", FromJson},
    {"b64enc", "*", [](Arguments a) -> Result { return Json(absl::Base64Escape(ToText(*a[0]))); }},
    {"b64dec", "s", FromBase64},
    {"urlEncode", "*", [](Arguments a) -> Result { return Json(UrlEncode(ToText(*a[0]))); }},
    {"regexEscape", "*", [](Arguments a) -> Result { return Json(RE2::QuoteMeta(ToText(*a[0]))); }},

    {"upper", "s", [](Arguments a) -> Result { return Json(absl::AsciiStrToUpper(Text(a[0]))); }},
    {"lower", "s", [](Arguments a) -> Result { return Json(absl::AsciiStrToLower(Text(a[0]))); }},
    {"trim", "s",
     [](Arguments a) -> Result { return Json(absl::StripAsciiWhitespace(Text(a[0]))); }},
    {"capitalize", "s", Capitalize},
    {"replace", "sss", Replace},
    {"indent", "si", Indent},
    {"split", "ss", Split},
    {"join", "ls", Join},

    {"length", "*", Length},
    {"first", "l", End<false>},
    {"last", "l", End<true>},
    {"min", "l", Extreme<false>},
    {"max", "l", Extreme<true>},
    {"sort", "l", Sort},
    {"range", "i", Range},
    {"existsIn", "ms", [](Arguments a) { return Contains({a[1], a[0]}); }},

    {"string", "*", [](Arguments a) -> Result { return Json(ToText(*a[0])); }},
    {"int", "*", ToInt},
    {"float", "*", ToFloat},
    {"round", "ni", Round},
    {"even", "i", [](Arguments a) -> Result { return Json(Integer(a[0]) % 2 == 0); }},
    {"odd", "i", [](Arguments a) -> Result { return Json(Integer(a[0]) % 2 != 0); }},
    {"divisibleBy", "ii", [](Arguments a) -> Result { return Json(Modulo(a).value_or(1) == 0); }},
    {"isArray", "*", Is<&Json::is_array>},
    {"isBoolean", "*", Is<&Json::is_boolean>},
    {"isFloat", "*", Is<&Json::is_number_float>},
    {"isInteger", "*", Is<&Json::is_number_integer>},
    {"isNumber", "*", Is<&Json::is_number>},
    {"isObject", "*", Is<&Json::is_object>},
    {"isString", "*", Is<&Json::is_string>},
};

}  // namespace

absl::StatusOr<Json> Function::Call(Arguments arguments) const {
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (const std::string_view wanted = Misfit(parameters[i], *arguments[i]); !wanted.empty()) {
      return Refuse(absl::StrCat(name, ": argument ", i + 1, " must be ", wanted, ", but has type ",
                                 arguments[i]->type_name()));
    }
  }
  Result result = body(arguments);
  if (result.ok() && AsString(*result).size() > kMaxOutputBytes) result = TooLarge();
  if (!result.ok()) return WithContext(result.status(), name);
  return result;
}

absl::Span<const Function> Functions() { return kFunctions; }

const Function* FindFunction(std::string_view name, size_t arity) {
  const auto* found = std::ranges::find_if(kFunctions, [&](const Function& function) {
    return function.name == name && function.parameters.size() == arity;
  });
  return found == std::end(kFunctions) ? nullptr : found;
}

bool IsTruthy(const Json& value) {
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number()) return value != 0;
  return !IsBlank(value);
}

std::string ToText(const Json& value) {
  return value.is_string() || value.is_null() ? AsString(value) : DumpJson(value);
}

}  // namespace lockstep::naming
