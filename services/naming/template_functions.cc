#include "services/naming/template_functions.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "lib/base/json.h"
#include "lib/base/text.h"
#include "lib/jinja/literal.h"
#include "lib/jinja/operators.h"
#include "lib/jinja/print.h"
#include "lib/jinja/serialize.h"
#include "lib/jinja/text.h"
#include "re2/re2.h"

namespace lockstep::naming {
namespace {

using jinja::Call;
using jinja::Fail;
using jinja::Function;
using jinja::Type;
using jinja::Value;

// Typed parameters are named for their types. Empty if `value` fits, and otherwise what would.
std::string_view Misfit(std::string_view parameter, Value value) {
  if (parameter == "text") return value.is_string() ? "" : "a string";
  if (parameter == "integer") return value.is(Type::kInt) ? "" : "an integer";
  if (parameter == "number") return value.is_number() && !value.is(Type::kBool) ? "" : "a number";
  if (parameter == "list") return value.is_sequence() ? "" : "a list";
  if (parameter == "map") return value.is_dict() ? "" : "a map";
  if (parameter == "numeral") return value.is_string() ? "" : Misfit("number", value);
  return "";
}

// Checks the types first. What does not fit goes to Jinja2's filter of the same name, if the call
// was written as a filter: `true | lower` works, and `lower(true)` does not.
template <auto kBody>
Value Typed(Call& call) {
  for (size_t i = 0;
       const std::string_view parameter : absl::StrSplit(call.function.parameters, ' ')) {
    const Value argument = call[i++];
    const std::string_view wanted = Misfit(parameter, argument);
    if (wanted.empty()) continue;
    const Function* filter = jinja::FindBuiltIn(jinja::Role::kFilter, call.function.name);
    if (filter == nullptr || !call.piped) jinja::Mistyped(wanted, argument);
    return jinja::CheckAndInvoke(call.runtime, *filter, call.arguments);
  }
  return kBody(call);
}

Value Default(Call& call) {
  const bool is_absent = call[0].is_none() || jinja::IsMissing(call[0]) || jinja::IsBlank(call[0]);
  return call[is_absent ? 1 : 0];
}

Value Member(Call& call) { return jinja::Attribute(call.runtime, call[0], call.Text(1)); }

Value Exists(Call& call) {
  const std::vector<std::string_view> path = jinja::Split(call.Text(0), ".");
  Value value = call.runtime.variable(path[0]);
  for (const std::string_view key : std::span(path).subspan(1)) {
    value = jinja::Attribute(call.runtime, value, key);
  }
  if (jinja::IsMissing(value)) return false;
  return value.is_undefined() ? value : true;
}

Value ToFloat(Call& call) {
  if (call[0].is_number()) return call.Number(0);
  double number = 0;
  if (!absl::SimpleAtod(call.String(0), &number)) Fail("the value is not a number");
  return jinja::Finite(number);
}

Value ToInt(Call& call) {
  if (call[0].is_int()) return call[0];
  int64_t number = 0;
  if (call[0].is_string() && absl::SimpleAtoi(call.String(0), &number)) return number;
  return jinja::Truncate(ToFloat(call).number());
}

Value Round(Call& call) {
  if (call.Int(1) == 0) return jinja::Truncate(std::round(call.Number(0)));
  const double scale = std::pow(10.0, call.Number(1));
  return jinja::Finite(std::round(call.Number(0) * scale) / scale);
}

// In JSON's order, which also has a place for maps and for mixed types.
Value Sort(Call& call) {
  std::vector<std::pair<Json, Value>> keyed;
  for (const Value item : call.Items(0)) {
    const Value text = call.Keep(jinja::ToJson(call.runtime, item, jinja::kCompactJson));
    absl::StatusOr<Json> key = ParseJson(text.string());
    if (!key.ok()) Fail(key.status().message());
    keyed.emplace_back(*std::move(key), item);
  }
  std::ranges::stable_sort(keyed, [](const auto& a, const auto& b) { return a.first < b.first; });
  std::vector<Value> sorted(keyed.size());
  std::ranges::transform(keyed, sorted.begin(), [](const auto& each) { return each.second; });
  return call.MakeList(std::move(sorted));
}

template <bool kLast, bool kSorted>
Value End(Call& call) {
  const std::vector<Value>& items = (kSorted ? Sort(call) : call[0]).items();
  if (!items.empty()) return kLast ? items.back() : items.front();
  return call.runtime.Missing(absl::StrCat(call.function.name, ": the list is empty"));
}

Value Range(Call& call) {
  const Function& range = *jinja::FindBuiltIn(jinja::Role::kGlobal, "range");
  return jinja::Invoke(call.runtime, range, call.arguments, call.piped);
}

Value Join(Call& call) {
  std::string joined;
  for (std::string_view separator; const Value item : call.Items(0)) {
    jinja::Append(joined, std::exchange(separator, call.String(1)));
    jinja::Append(joined, jinja::ToText(call.runtime, item));
  }
  return call.Keep(std::move(joined));
}

Value Split(Call& call) { return call.MakeStrings(jinja::Split(call.String(0), call.String(1))); }

Value Replace(Call& call) {
  if (call.String(1).empty()) Fail("the text to look for is empty");
  return call.Keep(jinja::Replace(call.String(0), call.String(1), call.String(2)));
}

Value Indent(Call& call) {
  if (call.Int(1) < 0 || call.Int(1) > 1000) Fail("the width must be 0 to 1000");
  return call.Keep(jinja::Replace(call.String(0), "\n", "\n" + std::string(call.Int(1), ' ')));
}

Value Upper(Call& call) { return call.Keep(absl::AsciiStrToUpper(call.String(0))); }
Value Lower(Call& call) { return call.Keep(absl::AsciiStrToLower(call.String(0))); }
Value Trim(Call& call) { return Value::View(absl::StripAsciiWhitespace(call.String(0))); }

Value Capitalize(Call& call) {
  std::string text = absl::AsciiStrToLower(call.String(0));
  if (!text.empty()) text[0] = absl::ascii_toupper(text[0]);
  return call.Keep(std::move(text));
}

Value Length(Call& call) {
  return call[0].is_string() ? call.String(0).size() : jinja::Length(call[0]);
}

Value ToJson(Call& call) {
  return call.Keep(jinja::ToJson(call.runtime, call[0], jinja::kCompactJson));
}

Value ShellQuote(Call& call) {
  return call.Keep(absl::StrCat("'", jinja::Replace(call.Text(0), "'", R"('\'')"), "'"));
}

Value FromBase64(Call& call) {
  std::optional<std::string> bytes = DecodeBase64(call.String(0));
  if (!bytes) Fail("the value is not base64");
  if (!IsUtf8(*bytes)) Fail("the result is not text");
  return call.Keep(*std::move(bytes));
}

Value ExistsIn(Call& call) { return jinja::Contains(call.runtime, call[0], call[1]); }

template <int kRemainder>
Value HasParity(Call& call) {
  return (call.Int(0) & 1) == kRemainder;
}

Value DivisibleBy(Call& call) {
  return call.Int(1) == -1 || (call.Int(1) != 0 && call.Int(0) % call.Int(1) == 0);
}

template <Type... kTypes>
Value Is(Call& call) {
  return (call[0].is(kTypes) || ...);
}

constexpr Function kRegexEscape = {"regexEscape", "value",
                                   [](Call& c) { return c.Keep(RE2::QuoteMeta(c.Text(0))); }};

constexpr Function kDefaultSyntax[] = {
    {"default", "value fallback", Default, Function::kCatchesFailures},
    {"at", "value key", Member},
    {"exists", "path", Exists},
    {"existsIn", "map text", Typed<ExistsIn>},

    {"quote", "value", [](Call& c) { return c.Keep(DumpJson(c.Text(0))); }},
    {"shellQuote", "value", ShellQuote},
    {"toJson", "value", ToJson},
    {"fromJson", "text", [](Call& c) { return jinja::FromJson(c.runtime, c.String(0)); }},
    {"b64enc", "value", [](Call& c) { return c.Keep(absl::Base64Escape(c.Text(0))); }},
    {"b64dec", "text", FromBase64},
    {"urlEncode", "value", [](Call& c) { return c.Keep(UrlEncode(c.Text(0))); }},
    kRegexEscape,

    {"upper", "text", Typed<Upper>},
    {"lower", "text", Typed<Lower>},
    {"trim", "text", Typed<Trim>},
    {"capitalize", "text", Typed<Capitalize>},
    {"replace", "text text text", Typed<Replace>},
    {"indent", "text integer", Typed<Indent>},
    {"split", "text text", Typed<Split>},
    {"join", "list text", Typed<Join>},

    {"range", "integer", Typed<Range>},
    {"length", "value", Length},
    {"first", "list", Typed<End<false, false>>},
    {"last", "list", Typed<End<true, false>>},
    {"min", "list", Typed<End<false, true>>},
    {"max", "list", Typed<End<true, true>>},
    {"sort", "list", Typed<Sort>},

    {"string", "value", [](Call& c) { return Value::View(c.Text(0)); }},
    {"int", "numeral", Typed<ToInt>},
    {"float", "numeral", Typed<ToFloat>},
    {"round", "number integer", Typed<Round>},
    {"even", "integer", Typed<HasParity<0>>},
    {"odd", "integer", Typed<HasParity<1>>},
    {"divisibleBy", "integer integer", Typed<DivisibleBy>},
    {"isArray", "value", Is<Type::kList, Type::kTuple>},
    {"isBoolean", "value", Is<Type::kBool>},
    {"isFloat", "value", Is<Type::kFloat>},
    {"isInteger", "value", Is<Type::kInt>},
    {"isNumber", "value", Is<Type::kInt, Type::kFloat>},
    {"isObject", "value", Is<Type::kDict>},
    {"isString", "value", Is<Type::kString>},
};

}  // namespace

std::span<const Function> FunctionsOfDefaultSyntax() { return kDefaultSyntax; }

std::span<const Function> FunctionsOfJinja2Syntax() { return {&kRegexEscape, 1}; }

}  // namespace lockstep::naming
