#include <cmath>

#include "absl/numeric/int128.h"
#include "lib/jinja/format.h"
#include "lib/jinja/literal.h"
#include "lib/jinja/operators.h"
#include "lib/jinja/print.h"
#include "lib/jinja/text.h"

namespace jinja {
namespace {

using enum Operator;

int64_t Narrow(absl::int128 exact) {
  if (exact != static_cast<int64_t>(exact)) Unsupported("an integer of more than 63 bits");
  return static_cast<int64_t>(exact);
}

int64_t Power(int64_t base, int64_t exponent) {
  // Past this, only 0, 1 and -1 do not overflow, and only whether it is odd matters to them.
  if (exponent > 64) exponent = 64 + exponent % 2;
  int64_t result = 1;
  while (exponent-- > 0) result = Narrow(absl::int128(result) * base);
  return result;
}

Value OfIntegers(Runtime& runtime, Operator op, absl::int128 a, absl::int128 b) {
  if (op == kAdd) return Narrow(a + b);
  if (op == kSubtract) return Narrow(a - b);
  if (op == kMultiply) return Narrow(a * b);
  if (op == kPower) return Power(Narrow(a), Narrow(b));
  // C++ rounds a quotient towards zero, and Python rounds it down.
  const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
  if (op == kFloorDivide) return Narrow(a / b - (rounded_up ? 1 : 0));
  if (rounded_up && runtime.settings.plain()) {
    runtime.Ambiguous("% of a negative number", "take the remainder of positive numbers");
  }
  return Narrow(a % b + (rounded_up ? b : 0));
}

double OfFloats(Operator op, double a, double b) {
  if (op == kAdd) return a + b;
  if (op == kSubtract) return a - b;
  if (op == kMultiply) return a * b;
  if (op == kDivide) return a / b;
  if (op == kPower) return std::pow(a, b);
  const double remainder = std::fmod(a, b);
  const bool rounded_up = remainder != 0 && (remainder < 0) != (b < 0);
  if (op == kModulo) return std::copysign(rounded_up ? remainder + b : remainder, b);
  const double quotient = std::nearbyint((a - remainder) / b - (rounded_up ? 1 : 0));
  return quotient == 0 ? std::copysign(0, a / b) : quotient;
}

Value OfNumbers(Runtime& runtime, Operator op, Value a, Value b) {
  const bool divides = op == kDivide || op == kFloorDivide || op == kModulo;
  if (divides && b.number() == 0) Fail("division by zero");
  const bool gives_fraction = op == kDivide || (op == kPower && b.number() < 0);
  if (a.is_int() && b.is_int() && !gives_fraction) {
    return OfIntegers(runtime, op, a.integer(), b.integer());
  }
  return Finite(OfFloats(op, a.number(), b.number()));
}

bool IsListOrTuple(Value value) { return value.is(Type::kList) || value.is(Type::kTuple); }

Value Joined(Runtime& runtime, Type type, std::vector<Value> items) {
  for (const Value item : items) NotePassedThroughCall(item);
  return runtime.MakeList(std::move(items), type);
}

Value Repeated(Runtime& runtime, Value what, int64_t times) {
  if (what.is_string()) return runtime.Keep(Repeat(what.string(), times));
  std::vector<Value> items;
  while (!what.items().empty() && times-- > 0) {
    runtime.ChargeSteps(what.items().size());
    items.insert(items.end(), what.items().begin(), what.items().end());
  }
  return Joined(runtime, what.type(), std::move(items));
}

}  // namespace

Value Calculate(Runtime& runtime, Operator op, Value left, Value right) {
  if (op == kConcatenate) {
    const std::string_view first = ToText(runtime, left);
    return runtime.Keep(absl::StrCat(first, ToText(runtime, right)));
  }
  if (left.is_number() && right.is_number()) return OfNumbers(runtime, op, left, right);
  Defined(left);
  Defined(right);
  if (left.is_markup() || right.is_markup()) {
    Unsupported("an operator other than ~ on text that is escaped for HTML");
  }
  if (op == kModulo && left.is_string()) {
    return runtime.Keep(FormatWithPercent(runtime, left.string(), right));
  }
  if (op == kAdd && left.is_string() && right.is_string()) {
    return runtime.Keep(absl::StrCat(left.string(), right.string()));
  }
  if (op == kAdd && IsListOrTuple(left) && right.is(left.type())) {
    std::vector<Value> items = left.items();
    items.insert(items.end(), right.items().begin(), right.items().end());
    return Joined(runtime, left.type(), std::move(items));
  }
  for (const auto& [what, times] : {std::pair{left, right}, {right, left}}) {
    const bool repeats =
        op == kMultiply && times.is_int() && (what.is_string() || IsListOrTuple(what));
    if (repeats) return Repeated(runtime, what, times.integer());
  }
  Fail("this operator cannot take ", Describe(left.type()), " and ", Describe(right.type()),
       op == kAdd ? "; join text with ~, or convert with | int" : "");
}

Value Negate(Value number) {
  if (!number.is_number()) Mistyped("a number", number);
  return number.is_int() ? Value(Narrow(-absl::int128(number.integer()))) : -number.number();
}

}  // namespace jinja
