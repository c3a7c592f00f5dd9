// What can follow `is`: Jinja2's tests, and Ansible's.

#include <algorithm>

#include "absl/strings/ascii.h"
#include "lib/jinja/builtins.h"
#include "lib/jinja/literal.h"
#include "lib/jinja/operators.h"
#include "lib/jinja/pattern.h"
#include "lib/jinja/text.h"

namespace jinja {
namespace {

using enum Operator;

template <bool kDefined>
Value IsDefined(Call& call) {
  if (IsMissing(call[0]) || IsBlank(call[0])) return !kDefined;
  return call[0].is_undefined() ? call[0] : kDefined;
}

template <Type... kTypes>
Value IsOfType(Call& call) {
  if (IsBlank(call[0]) || call[0].is(Type::kLoop)) Unsupported("testing the type of this");
  return (call[0].is(kTypes) || ...);
}

constexpr auto IsCollection =
    IsOfType<Type::kString, Type::kList, Type::kTuple, Type::kRange, Type::kDict>;

template <bool kTruth>
Value IsExactly(Call& call) {
  return call[0].is(Type::kBool) && IsTrue(call[0]) == kTruth;
}

// Which other values are one object is an accident of Python's.
Value IsSameAs(Call& call) {
  const auto is_unique = [](Value value) { return value.is_none() || value.is(Type::kBool); };
  if (!is_unique(call[0]) && !is_unique(call[1]))
    Unsupported("sameas of anything but true, false or none");
  return call[0].is(call[1].type()) && Equal(call.runtime, call[0], call[1]);
}

template <Operator kOperator>
Value Compares(Call& call) {
  return Holds(call.runtime, kOperator, call[0], call[1]);
}

bool HasRemainder(const Call& call, Value divisor, int remainder) {
  // Signs do not matter here, and the plain dialect refuses negative ones.
  const auto size = [](Value number) {
    return number.is_number() && number.number() < 0 ? Negate(number) : number;
  };
  return Equal(call.runtime, Calculate(call.runtime, kModulo, size(call[0]), size(divisor)),
               remainder);
}

Value Matches(const Call& call, std::string_view how) {
  if (how != "search" && how != "match" && how != "fullmatch") Fail("match_type is not valid");
  Pattern pattern(call.runtime, call.String(1),
                  {call.Flag(2), call.Flag(3), how != "search", how == "fullmatch"});
  return !pattern.Matches(call.Text(0), 1).empty();
}

// Numbers and words, as Python's LooseVersion sees them.
Value VersionParts(const Call& call, size_t parameter) {
  if (!call.Flag(parameter)) Fail("a version is empty");
  std::vector<Value> parts;
  for (const Pattern::Match& match :
       Pattern(call.runtime, R"(\d+|[a-z]+|[^\da-z.]+)", {}).Matches(call.Text(parameter))) {
    parts.push_back(ParseInt(*match[0], 10).value_or(Value::View(*match[0])));
  }
  return call.MakeList(std::move(parts));
}

Value IsVersion(Call& call) {
  constexpr std::pair<std::string_view, Operator> kOperators[] = {
      {"==", kEqual},          {"=", kEqual},          {"eq", kEqual},  {"!=", kNotEqual},
      {"<>", kNotEqual},       {"ne", kNotEqual},      {"<", kLess},    {"lt", kLess},
      {"<=", kLessOrEqual},    {"le", kLessOrEqual},   {">", kGreater}, {"gt", kGreater},
      {">=", kGreaterOrEqual}, {"ge", kGreaterOrEqual}};
  for (const auto& [name, op] : kOperators) {
    if (name != call.String(2, "eq")) continue;
    const std::partial_ordering order =
        Order(call.runtime, VersionParts(call, 0), VersionParts(call, 1));
    return Holds(call.runtime, op, std::is_lt(order) ? -1 : std::is_gt(order) ? 1 : 0, 0);
  }
  Fail("the operator is not valid");
}

template <bool kTruth>
Value IsTruthy(Call& call) {
  if (call.Flag(1) && call[0].is_string()) {
    constexpr std::string_view kFalse[] = {"n", "no", "off", "0", "false", "f"};
    const std::string word = absl::AsciiStrToLower(Strip(call.String(0), Ends::kBoth));
    if (std::ranges::count(kFalse, word) > 0) return !kTruth;
  }
  return call.Flag(0) == kTruth;
}

template <size_t kPart, size_t kWhole>
Value IsSubset(Call& call) {
  const Value whole = call.runtime.MakeDict();
  for (const Value item : call.Items(kWhole)) whole.dict().Set(item, {});
  bool has_all = true;
  for (const Value item : call.Items(kPart)) has_all &= Contains(call.runtime, whole, item);
  return has_all;
}

constexpr unsigned kAny = Function::kReadsMarkup;

constexpr Function kTests[] = {
    {"defined", "value", IsDefined<true>, kAny | Function::kTakesUndefined},
    {"undefined", "value", IsDefined<false>, kAny | Function::kTakesUndefined},

    {"boolean", "value", IsOfType<Type::kBool>, kAny},
    {"callable", "value", IsOfType<Type::kMacro>, kAny},
    {"escaped", "value", [](Call& c) -> Value { return c[0].is_markup(); }, kAny},
    {"float", "value", IsOfType<Type::kFloat>, kAny},
    {"integer", "value", IsOfType<Type::kInt>, kAny},
    {"iterable", "value", IsCollection, kAny},
    {"mapping", "value", IsOfType<Type::kDict>, kAny},
    {"none", "value", IsOfType<Type::kNone>, kAny},
    {"number", "value", IsOfType<Type::kBool, Type::kInt, Type::kFloat>, kAny},
    {"sequence", "value", IsCollection, kAny},
    {"string", "value", IsOfType<Type::kString>, kAny},

    {"all", "iterable", [](Call& c) -> Value { return std::ranges::all_of(c.Items(0), IsTrue); }},
    {"any", "iterable", [](Call& c) -> Value { return std::ranges::any_of(c.Items(0), IsTrue); }},
    {"false", "value", IsExactly<false>, kAny},
    {"falsy", "value convert_bool?", IsTruthy<false>, kAny},
    {"sameas", "value other", IsSameAs, kAny},
    {"true", "value", IsExactly<true>, kAny},
    {"truthy", "value convert_bool?", IsTruthy<true>, kAny},

    {"==", "a b", Compares<kEqual>, kAny},
    {"eq", "a b", Compares<kEqual>, kAny},
    {"equalto", "a b", Compares<kEqual>, kAny},
    {"!=", "a b", Compares<kNotEqual>, kAny},
    {"ne", "a b", Compares<kNotEqual>, kAny},
    {"<", "a b", Compares<kLess>, kAny},
    {"lt", "a b", Compares<kLess>, kAny},
    {"lessthan", "a b", Compares<kLess>, kAny},
    {"<=", "a b", Compares<kLessOrEqual>, kAny},
    {"le", "a b", Compares<kLessOrEqual>, kAny},
    {">", "a b", Compares<kGreater>, kAny},
    {"gt", "a b", Compares<kGreater>, kAny},
    {"greaterthan", "a b", Compares<kGreater>, kAny},
    {">=", "a b", Compares<kGreaterOrEqual>, kAny},
    {"ge", "a b", Compares<kGreaterOrEqual>, kAny},
    {"version", "value version operator?", IsVersion},
    {"version_compare", "value version operator?", IsVersion},

    {"contains", "seq value", [](Call& c) -> Value { return Contains(c.runtime, c[0], c[1]); }},
    {"in", "value seq", Compares<kIn>, kAny},
    {"issubset", "a b", IsSubset<0, 1>},
    {"issuperset", "a b", IsSubset<1, 0>},
    {"subset", "a b", IsSubset<0, 1>},
    {"superset", "a b", IsSubset<1, 0>},

    {"divisibleby", "value num", [](Call& c) -> Value { return HasRemainder(c, c[1], 0); }},
    {"even", "value", [](Call& c) -> Value { return HasRemainder(c, 2, 0); }},
    {"odd", "value", [](Call& c) -> Value { return HasRemainder(c, 2, 1); }},

    {"lower", "value", [](Call& c) -> Value { return IsLower(c.Text(0)); }, kAny},
    {"upper", "value", [](Call& c) -> Value { return IsUpper(c.Text(0)); }, kAny},
    {"match", "value pattern? ignorecase? multiline?", [](Call& c) { return Matches(c, "match"); }},
    {"search", "value pattern? ignorecase? multiline?",
     [](Call& c) { return Matches(c, "search"); }},
    {"regex", "value pattern? ignorecase? multiline? match_type?",
     [](Call& c) { return Matches(c, c.String(4, "search")); }},
};

}  // namespace

std::span<const Function> Tests() { return kTests; }

}  // namespace jinja
