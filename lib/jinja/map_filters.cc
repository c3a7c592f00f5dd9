// Filters that make maps or take them apart, and the global functions.

#include <algorithm>

#include "absl/numeric/int128.h"
#include "lib/jinja/builtins.h"
#include "lib/jinja/operators.h"

namespace jinja {
namespace {

struct Merger {
  Value Maps(Value low, Value high) const {
    const Runtime::Descent descent(runtime);
    for (const Value map : {low, high}) {
      if (!map.is_dict()) Mistyped("a map", map);
    }
    // Ansible's short cut shows: the order is that of `high`, and no list is doubled.
    const bool are_equal = Equal(runtime, low, high);
    const Value merged = runtime.MakeDict();
    for (const auto& [key, value] : (are_equal ? high : low).dict().entries()) {
      merged.dict().Set(key, value);
    }
    if (are_equal) return merged;
    for (const auto& [key, value] : high.dict().entries()) {
      const Value old = merged.dict().Find(key).value_or(Value());
      const bool are_lists = old.is(Type::kList) && value.is(Type::kList);
      const bool descends = recursive && old.is_dict() && value.is_dict();
      merged.dict().Set(key, descends ? Maps(old, value) : are_lists ? Lists(old, value) : value);
    }
    return merged;
  }

  Value Lists(Value low, Value high) const {
    if (lists == "replace") return high;
    if (lists == "keep") return low;
    std::vector<Value> kept = low.items();
    if (lists.ends_with("_rp")) {
      std::erase_if(kept, [&](Value item) { return Contains(runtime, high, item); });
    }
    kept.insert(lists.starts_with("append") ? kept.end() : kept.begin(), high.items().begin(),
                high.items().end());
    return runtime.MakeList(std::move(kept));
  }

  Runtime& runtime;
  bool recursive = false;
  std::string_view lists = "replace";
};

Value Combine(Call& call) {
  Merger merger{call.runtime};
  for (const auto& [name, value] : call.arguments.keywords) {
    if (name == "recursive") {
      merger.recursive = IsTrue(value);
    } else if (name == "list_merge") {
      merger.lists = StringOf(value);
    } else {
      Fail("the only named arguments are recursive and list_merge");
    }
  }
  std::vector<Value> maps;
  Flatten(call.runtime, call.From(0), /*levels=*/1, /*skip_nulls=*/true, maps);
  if (maps.empty()) return call.runtime.MakeDict();
  constexpr std::string_view kWays[] = {"replace", "keep",      "append",
                                        "prepend", "append_rp", "prepend_rp"};
  if (maps.size() > 1 && std::ranges::count(kWays, merger.lists) == 0)
    Fail("list_merge is not valid");
  Value result = maps.back();
  for (size_t i = maps.size() - 1; i > 0; --i) result = merger.Maps(maps[i - 1], result);
  return result;
}

Value DictToItems(Call& call) {
  std::vector<Value> items;
  for (const auto& [key, value] : call.Map(0).entries()) {
    Dict& item = items.emplace_back(call.runtime.MakeDict()).dict();
    item.Set(call.Find(1).value_or(Value::View("key")), key);
    item.Set(call.Find(2).value_or(Value::View("value")), value);
  }
  return call.MakeList(std::move(items));
}

Value ItemsToDict(Call& call) {
  if (!call[0].is_sequence()) Mistyped("a list", call[0]);
  const Value map = call.runtime.MakeDict();
  for (const Value item : call.Items(0)) {
    const auto part = [&](size_t parameter, std::string_view name) {
      const Value value =
          Item(call.runtime, item, call.Find(parameter).value_or(Value::View(name)));
      if (IsMissing(value)) Fail("an item has no ", name);
      return value;
    };
    map.dict().Set(part(1, "key"), part(2, "value"));
  }
  return map;
}

Value Extract(Call& call) {
  Value value = Item(call.runtime, call[1], call[0]);
  if (call[2].is_none()) return value;
  for (const Value key : call[2].is(Type::kList) ? call.Items(2) : std::vector{call[2]}) {
    value = Item(call.runtime, value, key);
  }
  return value;
}

// Unlike a dot, it finds no key of a map.
Value AttributeOnly(Call& call) {
  const Value found = Attribute(call.runtime, call[0], call.String(1));
  return call[0].is_dict() ? call.runtime.Missing("attr: a map has keys, and no attributes")
                           : found;
}

template <Type kType>
Value Construct(Call& call) {
  const Value map = call.runtime.MakeDict(kType);
  Update(map.dict(), call, 0);
  return map;
}

Value Range(Call& call) {
  const bool has_start = call.Find(1).has_value();
  const absl::int128 stop = call.Int(has_start ? 1 : 0);
  const int64_t step = call.Int(2, 1);
  if (step == 0) Fail("the step cannot be 0");
  std::vector<Value> numbers;
  for (absl::int128 i = has_start ? call.Int(0) : 0; step > 0 ? i < stop : i > stop; i += step) {
    if (numbers.size() == kMaxItems) TooLarge();
    numbers.emplace_back(static_cast<int64_t>(i));
  }
  const Type type = call.runtime.settings.plain() ? Type::kList : Type::kRange;
  return call.runtime.MakeList(std::move(numbers), type);
}

constexpr Function kFilters[] = {
    {"attr", "obj name", AttributeOnly},
    {"combine", "terms * **", Combine},
    {"dict2items", "mydict key_name? value_name?", DictToItems},
    {"extract", "item container morekeys?", Extract},
    {"items", "value", [](Call& c) { return c.MakeList(Pairs(c.runtime, c.Map(0))); }},
    {"items2dict", "mylist key_name? value_name?", ItemsToDict},
};

constexpr Function kGlobals[] = {
    {"dict", "-? **", Construct<Type::kDict>, Function::kReadsMarkup},
    {"namespace", "-? **", Construct<Type::kNamespace>, Function::kReadsMarkup},
    {"range", "start stop? step?", Range},
};

}  // namespace

void Update(Dict& dict, const Call& call, size_t position) {
  for (const Value source : call.From(position)) {
    for (const Value item :
         source.is_dict() ? Pairs(call.runtime, source.dict()) : call.Items(position)) {
      const std::vector<Value> pair = Iterate(call.runtime, item);
      if (pair.size() != 2) Fail("expected a map, or a list of pairs");
      NotePassedThroughCall(pair[1]);
      dict.Set(pair[0], pair[1]);
    }
  }
  for (const auto& [name, value] : call.arguments.keywords) {
    NotePassedThroughCall(value);
    dict.Set(Value::View(name), value);
  }
}

std::vector<Value> Pairs(Runtime& runtime, Dict& dict) {
  std::vector<Value> pairs;
  pairs.reserve(dict.size());
  for (const auto& [key, value] : dict.entries()) pairs.push_back(runtime.MakeTuple({key, value}));
  return pairs;
}

std::span<const Function> MapFilters() { return kFilters; }
std::span<const Function> Globals() { return kGlobals; }

}  // namespace jinja
