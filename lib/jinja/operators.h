// What Python's operators do with values. An undefined operand fails, unless it says otherwise.
#pragma once

#include <compare>
#include <string_view>
#include <vector>

#include "lib/jinja/runtime.h"
#include "lib/jinja/syntax.h"

namespace jinja {

// Fail for a value of another type.
int64_t IntOf(Value value);
std::string_view StringOf(Value value);

// `op` is one from kAdd to kConcatenate.
Value Calculate(Runtime& runtime, Operator op, Value left, Value right);
Value Negate(Value number);

// `op` is one from kEqual to kNotIn.
bool Holds(Runtime& runtime, Operator op, Value left, Value right);
bool Equal(Runtime& runtime, Value left, Value right);
// Fails for values that have no order, such as a string and a number.
std::partial_ordering Order(Runtime& runtime, Value left, Value right);
bool Contains(Runtime& runtime, Value container, Value item);

// These three give an undefined value where there is no such member, or where the
// owner is undefined: `owner.name`, `owner[key]` and `owner[start:stop:step]`.
Value Attribute(Runtime& runtime, Value owner, std::string_view name);
Value Item(Runtime& runtime, Value owner, Value key);
Value Slice(Runtime& runtime, Value owner, Value start, Value stop, Value step);
// The items of a list, the keys of a map, or the characters of a string.
std::vector<Value> Iterate(Runtime& runtime, Value value);
size_t Length(Value value);

}  // namespace jinja
