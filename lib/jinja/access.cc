#include <algorithm>

#include "absl/strings/numbers.h"
#include "lib/jinja/function.h"
#include "lib/jinja/loop.h"
#include "lib/jinja/operators.h"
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
  const Value result = runtime.Keep(std::move(text));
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

}  // namespace jinja
