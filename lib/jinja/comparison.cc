#include <algorithm>

#include "lib/jinja/operators.h"
#include "lib/jinja/text.h"

namespace jinja {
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
  if (container.is_dict()) return container.dict().Find(item).has_value();
  if (container.is_string()) {
    runtime.Charge(container.string().size());
    return Find(container.string(), StringOf(item)) != kNowhere;
  }
  if (!container.is_sequence()) Mistyped("a list, a map or a string to look in", container);
  Defined(item);
  return std::ranges::any_of(container.items(),
                             [&](Value each) { return Equal(runtime, each, item); });
}

bool Holds(Runtime& runtime, Operator op, Value left, Value right) {
  using enum Operator;
  if (op == kEqual || op == kNotEqual) return Equal(runtime, left, right) == (op == kEqual);
  if (op == kIn || op == kNotIn) return Contains(runtime, right, left) == (op == kIn);
  const std::partial_ordering order = Order(runtime, left, right);
  if (order == 0) return op == kLessOrEqual || op == kGreaterOrEqual;
  return (order < 0) == (op == kLess || op == kLessOrEqual);
}

}  // namespace jinja
