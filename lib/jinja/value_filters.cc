// Filters for defaults and truth, and those for numbers.

#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "lib/jinja/builtins.h"
#include "lib/jinja/literal.h"
#include "lib/jinja/operators.h"
#include "re2/re2.h"

namespace jinja {
namespace {

Value Default(Call& call) {
  const Value if_false = call.Find(2).value_or(false);
  if (!if_false.is(Type::kBool)) Mistyped("true or false", if_false);
  const bool replaces = IsMissing(call[0]) || (IsTrue(if_false) && !IsTrue(call[0]));
  return replaces ? call.Find(1).value_or(Value::View("")) : call[0];
}

// The message is left out, since it may be made from values.
Value Mandatory(Call& call) {
  if (!IsMissing(call[0])) return call[0];
  Failure failure = call[0].failure();
  failure.kind = Failure::Kind::kError;
  return call.runtime.Defer(std::move(failure));
}

Value Ternary(Call& call) {
  if (call[0].is_none() && !call[3].is_none()) return call[3];
  return call[call.Flag(0) ? 1 : 2];
}

Value ToBool(Call& call) {
  if (call[0].is_number()) return call[0].number() == 1;
  if (!call[0].is_string()) return false;
  const std::string word = absl::AsciiStrToLower(call.String(0));
  return word == "yes" || word == "on" || word == "true" || word == "1";
}

std::optional<Value> AsFloat(Value value) {
  if (value.is_number()) return value.number();
  if (IsBlank(value)) Defined(value);
  return value.is_string() ? ParseFloat(value.string()) : std::nullopt;
}

Value ToInt(Call& call) {
  if (call[0].is_int()) return call[0].integer();
  if (call[0].is_string()) {
    if (const std::optional<Value> whole = ParseInt(call.String(0), call.Int(2, 10))) return *whole;
  }
  const std::optional<Value> number = AsFloat(call[0]);
  return number ? Truncate(number->number()) : call.Find(1).value_or(0);
}

// To the nearest, and from halfway to the even one.
Value RoundNearest(Call& call, int64_t digits) {
  if (digits >= 0 && call[0].is_int()) return call[0].integer();
  if (digits >= 0) return *ParseFloat(absl::StrFormat("%.*f", digits, call.Number(0)));
  const long double unit = std::pow(10.0L, -digits);
  const long double rounded = std::nearbyint(Exactly(call[0]) / unit) * unit;
  if (std::abs(call.Number(0)) > 1e15) Unsupported("rounding so large a number to tens");
  return call[0].is_int() ? Truncate(static_cast<double>(rounded)) : static_cast<double>(rounded);
}

Value Round(Call& call) {
  const double number = call.Number(0);
  const int64_t digits = call.Int(1);
  if (digits < -15 || digits > 15) Unsupported("rounding to more than 15 digits");
  const std::string_view method = call.String(2, "common");
  if (method == "common") return RoundNearest(call, digits);
  if (method != "ceil" && method != "floor") Fail("the method must be common, ceil or floor");
  if (call[0].is_int() && digits >= 0) return number;
  const double scale = std::pow(10.0, static_cast<double>(digits));
  // Python's are integers, which have no negative zero.
  const double whole =
      (method == "ceil" ? std::ceil(number * scale) : std::floor(number * scale)) + 0.0;
  return Finite(whole / scale);
}

Value Absolute(Call& call) {
  const Value negated = Negate(call[0]);
  return std::signbit(call.Number(0)) ? negated : Negate(negated);
}

Value Logarithm(Call& call) {
  if (!call.Find(1)) return Finite(std::log(call.Number(0)));
  if (call.Number(1) == 10) return Finite(std::log10(call.Number(0)));
  return Finite(std::log(call.Number(0)) / Finite(std::log(call.Number(1))).number());
}

Value Root(Call& call) {
  const double degree = call.Find(1) ? call.Number(1) : 2;
  if (degree == 2) return Finite(std::sqrt(call.Number(0)));
  return Finite(std::pow(call.Number(0), Finite(1 / degree).number()));
}

Value FileSize(Call& call) {
  const std::optional<Value> size = AsFloat(call[0]);
  if (!size) Mistyped("a number", call[0]);
  const double bytes = size->number();
  const bool binary = call.Flag(1);
  const double base = binary ? 1024 : 1000;
  if (bytes == 1) return Value::View("1 Byte");
  if (bytes < base) return call.Keep(absl::StrCat(Truncate(bytes).integer(), " Bytes"));
  const std::string_view prefixes = binary ? "KMGTPEZY" : "kMGTPEZY";
  size_t i = 0;
  double next_unit = base * base;
  for (; bytes >= next_unit && i + 1 < prefixes.size(); ++i) next_unit *= base;
  return call.Keep(
      absl::StrFormat("%.1f %c%sB", base * bytes / next_unit, prefixes[i], binary ? "i" : ""));
}

constexpr std::string_view kUnits = "BKMGTPEZY";

Value HumanToBytes(Call& call) {
  static const RE2 kSize(R"((\d*\.?\d+)\s*(?:([Bb])|([KMGTPEZY])B|(?i:([KMGTPEZY])))?\s*)");
  double number = 0;
  std::string_view bytes, with_b, alone;
  if (!RE2::FullMatch(call.Text(0), kSize, &number, &bytes, &with_b, &alone)) {
    Unsupported("a size that is not written as 10, 10M or 10MB");
  }
  const std::string_view unit = !with_b.empty() ? with_b : !alone.empty() ? alone : "B";
  const auto power = static_cast<int>(kUnits.find(absl::ascii_toupper(unit[0])));
  return Truncate(std::nearbyint(std::ldexp(number, 10 * power)));
}

Value HumanReadable(Call& call) {
  double size = call.Number(0);
  size_t unit = 0;
  for (; size >= 1024 && unit + 1 < kUnits.size(); ++unit) size /= 1024;
  return call.Keep(absl::StrFormat("%.2f %c%s", size, kUnits[unit], unit == 0 ? "ytes" : "B"));
}

Value TypeName(Call& call) {
  constexpr std::string_view kNames[] = {"",    "NoneType", "bool",  "int",   "float",
                                         "str", "list",     "tuple", "range", "dict"};
  const Type type = call[0].type();
  const bool is_group = type == Type::kTuple && call[0].list().is_group;
  if (type == Type::kUndefined || type > Type::kDict || is_group) Unsupported("type_debug of this");
  return Value::View(kNames[static_cast<size_t>(type)]);
}

constexpr unsigned kChooses = Function::kTakesUndefined | Function::kReadsMarkup;

constexpr Function kFilters[] = {
    {"abs", "x", Absolute},
    {"bool", "value", ToBool},
    {"d", "value default_value? boolean?", Default, kChooses},
    {"default", "value default_value? boolean?", Default, kChooses},
    {"filesizeformat", "value binary?", FileSize},
    {"float", "value default?",
     [](Call& c) { return AsFloat(c[0]).value_or(c.Find(1).value_or(0.0)); }},
    {"human_readable", "size", HumanReadable},
    {"human_to_bytes", "size", HumanToBytes},
    {"int", "value default? base?", ToInt},
    {"log", "x base?", Logarithm},
    {"mandatory", "a msg?", Mandatory, kChooses},
    {"pow", "x y", [](Call& c) { return Finite(std::pow(c.Number(0), c.Number(1))); }},
    {"root", "x base?", Root},
    {"round", "value precision? method?", Round},
    {"ternary", "value true_val false_val none_val?", Ternary, kChooses},
    {"type_debug", "obj", TypeName, Function::kTakesUndefined},
};

}  // namespace

std::span<const Function> ValueFilters() { return kFilters; }

}  // namespace jinja
