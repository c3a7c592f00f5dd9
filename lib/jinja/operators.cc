#include "lib/jinja/operators.h"

#include <algorithm>
#include <cmath>

#include "absl/numeric/int128.h"
#include "absl/strings/numbers.h"
#include "lib/jinja/function.h"
#include "lib/jinja/literal.h"
#include "lib/jinja/loop.h"
#include "lib/jinja/print.h"
#include "lib/jinja/text.h"

namespace jinja {
namespace {

Value NoSuch(Runtime& runtime, Value owner, std::string_view key) {
  return runtime.Defer({.kind = Failure::Kind::kMissing, .key = key, .owner = owner});
}

// Jinja2 would give Python's attribute, and print something like "<built-in method items>".
void RefusePythonAttribute(Runtime& runtime, Value owner, std::string_view name) {
  if (runtime.settings.plain() || !IsPythonAttribute(owner.type(), name)) return;
  if (!owner.is_dict()) Unsupported("reading an attribute of ", Describe(owner.type()));
  Throw(Failure::Kind::kRefused, absl::StrCat("a map has a method called ", name, "; write .", name,
                                              "() to call it, or .get('", name, "') for the key"));
}

// What can be reached both as `owner.name` and as `owner['name']`.
std::optional<Value> Member(Value owner, std::string_view name) {
  if (owner.is_dict() || owner.is(Type::kNamespace)) return owner.dict().Find(Value::View(name));
  if (owner.is(Type::kLoop)) return owner.loop().Attribute(name);
  if (owner.is(Type::kTuple) && owner.list().is_group && (name == "grouper" || name == "list")) {
    return owner.items()[name == "grouper" ? 0 : 1];
  }
  return std::nullopt;
}

std::optional<Value> AtIndex(std::span<const Value> items, int64_t index) {
  if (index < 0) index += std::ssize(items);
  return index >= 0 && index < std::ssize(items) ? std::optional(items[index]) : std::nullopt;
}

}  // namespace

int64_t IntOf(Value value) {
  if (!value.is_int()) Mistyped("an integer", value);
  return value.integer();
}

std::string_view StringOf(Value value) {
  if (!value.is_string()) Mistyped("a string", value);
  return value.string();
}

Value Attribute(Runtime& runtime, Value owner, std::string_view name) {
  if (owner.is_undefined()) return IsBlank(owner) ? Defined(owner) : owner;
  RefusePythonAttribute(runtime, owner, name);
  std::optional<Value> member = Member(owner, name);
  // The plain dialect reads the 0 of `a.0` as a name, since it may be a map's key.
  if (uint32_t index = 0; !member && owner.is_sequence() && absl::SimpleAtoi(name, &index)) {
    member = AtIndex(owner.items(), index);
  }
  return member ? *member : NoSuch(runtime, owner, name);
}

Value Item(Runtime& runtime, Value owner, Value key) {
  if (owner.is_undefined()) return IsBlank(owner) ? Defined(owner) : owner;
  std::optional<Value> item;
  if (Defined(key).is_string()) {
    item = Member(owner, key.string());
    if (!item) RefusePythonAttribute(runtime, owner, key.string());
  } else if (owner.is_dict() && Dict::CanBeKey(key)) {
    item = owner.dict().Find(key);
  } else if (owner.is_sequence() && key.is_int()) {
    item = AtIndex(owner.items(), key.integer());
  } else if (owner.is_string() && key.is_int()) {
    item = AtIndex(Iterate(runtime, owner), key.integer());
    if (item && owner.is_markup()) item = item->AsMarkup();
  }
  return item ? *item : NoSuch(runtime, owner, key.is_string() ? key.string() : "");
}

Value Slice(Runtime& runtime, Value owner, Value start, Value stop, Value step) {
  if (owner.is_undefined()) return IsBlank(owner) ? Defined(owner) : owner;
  if (!owner.is_string() && !owner.is_sequence()) Mistyped("a string or a list to slice", owner);
  const std::vector<Value> characters =
      owner.is_string() ? Iterate(runtime, owner) : std::vector<Value>();
  const std::vector<Value>& items = owner.is_string() ? characters : owner.items();
  const int64_t size = std::ssize(items);
  const int64_t stride = step.is_none() ? 1 : std::clamp(IntOf(step), -size - 1, size + 1);
  if (stride == 0) Fail("a slice's step cannot be 0");
  // Backwards, a slice runs from the last item to just before the first.
  const int64_t shift = stride < 0 ? -1 : 0;
  const auto position = [&](Value bound, bool is_low) {
    if (bound.is_none()) return (is_low ? 0 : size) + shift;
    const int64_t index = IntOf(bound);
    return std::clamp(index < 0 ? index + size : index, shift, size + shift);
  };
  const int64_t end = position(stop, stride < 0);
  std::vector<Value> chosen;
  for (int64_t i = position(start, stride > 0); stride > 0 ? i < end : i > end; i += stride) {
    NotePassedThroughCall(chosen.emplace_back(items[i]));
  }
  if (owner.is_sequence()) return runtime.MakeList(std::move(chosen), owner.type());
  std::string text;
  for (const Value character : chosen) text += character.string();
  const Value result = runtime.Keep(text);
  return owner.is_markup() ? result.AsMarkup() : result;
}

std::vector<Value> Iterate(Runtime& runtime, Value value) {
  if (IsBlank(value)) return {};
  runtime.Charge(sizeof(Value) * Length(value));
  if (value.is_sequence()) return value.items();
  std::vector<Value> items;
  if (value.is_dict()) {
    for (const auto& [key, member] : value.dict().entries()) items.push_back(key);
  } else {
    for (const std::string_view each : Characters(value.string()))
      items.push_back(Value::View(each));
  }
  return items;
}

size_t Length(Value value) {
  if (value.is_sequence()) return value.items().size();
  if (value.is_dict()) return value.dict().size();
  if (IsBlank(value)) return 0;
  if (!value.is_string()) Mistyped("a list, a map or a string", value);
  return CountCharacters(value.string());
}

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

namespace {

bool EqualMaps(Runtime& runtime, Dict& left, Dict& right) {
  return left.size() == right.size() &&
         std::ranges::all_of(left.entries(), [&](const Dict::Entry& entry) {
           const std::optional<Value> other = right.Find(entry.first);
           return other && Equal(runtime, entry.second, *other);
         });
}

}  // namespace

bool Equal(Runtime& runtime, Value left, Value right) {
  const Runtime::Descent descent(runtime);
  if (left.is_number() && right.is_number()) {
    const bool equal = Exactly(left) == Exactly(right);
    if (equal && left.is(Type::kBool) != right.is(Type::kBool) && runtime.settings.plain()) {
      runtime.Ambiguous("comparing a boolean with a number", "compare it with true or false");
    }
    return equal;
  }
  if (IsBlank(left) || IsBlank(right)) {
    const Value other = IsBlank(left) ? right : left;
    if (!IsBlank(other)) Defined(other);
    return IsBlank(other);
  }
  const Type type = Defined(left).type();
  if (!Defined(right).is(type)) return false;
  if (left.is_string()) {
    runtime.Charge(std::min(left.string().size(), right.string().size()));
    return left.string() == right.string();
  }
  if (left.is_sequence()) {
    return std::ranges::equal(left.items(), right.items(),
                              [&](Value a, Value b) { return Equal(runtime, a, b); });
  }
  if (left.is_dict()) return EqualMaps(runtime, left.dict(), right.dict());
  if (!left.is_none()) Unsupported("comparing ", Describe(type));
  return true;
}

std::partial_ordering Order(Runtime& runtime, Value left, Value right) {
  const Runtime::Descent descent(runtime);
  if (left.is_number() && right.is_number()) return Exactly(left) <=> Exactly(right);
  if (left.is_string() && right.is_string()) {
    runtime.Charge(std::min(left.string().size(), right.string().size()));
    return left.string() <=> right.string();
  }
  const Type type = Defined(left).type();
  if (!Defined(right).is(type) || (type != Type::kList && type != Type::kTuple)) {
    Fail(Describe(type), " and ", Describe(right.type()), " cannot be put in order");
  }
  const auto [a, b] = std::ranges::mismatch(left.items(), right.items(),
                                            [&](Value x, Value y) { return Equal(runtime, x, y); });
  const bool one_ran_out = a == left.items().end() || b == right.items().end();
  return one_ran_out ? left.items().size() <=> right.items().size() : Order(runtime, *a, *b);
}

bool Contains(Runtime& runtime, Value container, Value item) {
  if (IsBlank(container)) return false;
  if (container.is_dict()) return !IsBlank(item) && container.dict().Find(item).has_value();
  if (container.is_string()) {
    runtime.Charge(container.string().size());
    return Find(container.string(), StringOf(item)) != kNowhere;
  }
  if (!container.is_sequence()) Mistyped("a list, a map or a string to look in", container);
  return std::ranges::any_of(container.items(),
                             [&](Value each) { return Equal(runtime, each, item); });
}

bool Holds(Runtime& runtime, Operator op, Value left, Value right) {
  using enum Operator;
  if (op == kEqual || op == kNotEqual) return Equal(runtime, left, right) == (op == kEqual);
  if (op == kIn || op == kNotIn) return Contains(runtime, right, left) == (op == kIn);
  const std::partial_ordering order = Order(runtime, left, right);
  if (std::is_eq(order)) return op == kLessOrEqual || op == kGreaterOrEqual;
  return std::is_lt(order) == (op == kLess || op == kLessOrEqual);
}

}  // namespace jinja
