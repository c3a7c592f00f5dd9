// The methods of lists and maps.

#include <algorithm>

#include "lib/jinja/builtins.h"
#include "lib/jinja/operators.h"

namespace jinja {
namespace {

// The items of the owner, which are about to change.
std::vector<Value>& ItemsToChange(const Call& call) {
  RequireChangeable(call[0]);
  return call[0].items();
}

// For a change that may move every item.
std::vector<Value>& ItemsToShift(const Call& call) {
  call.runtime.Charge(call[0].items().size());
  return ItemsToChange(call);
}

Dict& MapToChange(const Call& call) {
  RequireChangeable(call[0]);
  return call[0].dict();
}

Value Stored(Value value) {
  NotePassedThroughCall(value);
  return value;
}

Value Index(Call& call) {
  const std::vector<Value>& items = call[0].items();
  const auto found =
      std::ranges::find_if(items, [&](Value item) { return Equal(call.runtime, item, call[1]); });
  if (found == items.end()) Fail("the item is not in the list");
  return found - items.begin();
}

Value Count(Call& call) {
  return std::ranges::count_if(call[0].items(),
                               [&](Value item) { return Equal(call.runtime, item, call[1]); });
}

Value AppendItem(Call& call) {
  ItemsToChange(call).push_back(Stored(call[1]));
  return {};
}

Value Extend(Call& call) {
  std::vector<Value>& items = ItemsToChange(call);
  for (const Value item : call.Items(1)) items.push_back(Stored(item));
  return {};
}

Value Insert(Call& call) {
  std::vector<Value>& items = ItemsToShift(call);
  const int64_t index = call.Int(1) < 0 ? call.Int(1) + std::ssize(items) : call.Int(1);
  items.insert(items.begin() + std::clamp<int64_t>(index, 0, std::ssize(items)), Stored(call[2]));
  return {};
}

Value PopItem(Call& call) {
  std::vector<Value>& items = ItemsToShift(call);
  const int64_t written = call.Int(1, -1);
  const int64_t index = written < 0 ? written + std::ssize(items) : written;
  if (index < 0 || index >= std::ssize(items)) Fail("the list has no such item");
  const Value item = items[index];
  items.erase(items.begin() + index);
  return item;
}

Value Remove(Call& call) {
  std::vector<Value>& items = ItemsToShift(call);
  items.erase(items.begin() + Index(call).integer());
  return {};
}

Value Reverse(Call& call) {
  std::ranges::reverse(ItemsToShift(call));
  return {};
}

Value Sort(Call& call) {
  if (!call.From(1).empty()) Fail("write reverse=true");
  std::vector<Value> sorted = ItemsToShift(call);
  const bool reverse = call.Flag(1);
  std::ranges::stable_sort(sorted, [&](Value a, Value b) {
    return Order(call.runtime, reverse ? b : a, reverse ? a : b) < 0;
  });
  call[0].items() = std::move(sorted);
  return {};
}

Value ClearList(Call& call) {
  ItemsToChange(call).clear();
  return {};
}

Value Values(Call& call) {
  std::vector<Value> values;
  for (const auto& [key, value] : call.Map(0).entries()) values.push_back(value);
  return call.MakeList(std::move(values));
}

Value CopyMap(Call& call) {
  const Value copy = call.runtime.MakeDict();
  Update(copy.dict(), call, 0);
  return copy;
}

Value UpdateMap(Call& call) {
  Update(MapToChange(call), call, 1);
  return {};
}

Value SetDefault(Call& call) {
  if (const std::optional<Value> present = call.Map(0).Find(call[1])) return *present;
  MapToChange(call).Set(call[1], Stored(call[2]));
  return call[2];
}

Value PopKey(Call& call) {
  const std::optional<Value> value = MapToChange(call).Find(call[1]);
  if (!value && !call.Find(2)) Fail("the map has no such key");
  call.Map(0).Erase(call[1]);
  return value.value_or(call[2]);
}

Value ClearMap(Call& call) {
  Dict& map = MapToChange(call);
  while (map.size() > 0) map.Erase(map.entries().back().first);
  return {};
}

constexpr unsigned kChanges = Function::kChanges;

constexpr Function kListMethods[] = {
    {"append", "- item", AppendItem, kChanges},
    {"clear", "-", ClearList, kChanges},
    {"copy", "-", [](Call& c) { return c.MakeList(c[0].items()); }},
    {"count", "- item", Count},
    {"extend", "- items", Extend, kChanges},
    {"index", "- item", Index},
    {"insert", "- index item", Insert, kChanges},
    {"pop", "- index?", PopItem, kChanges},
    {"remove", "- item", Remove, kChanges},
    {"reverse", "-", Reverse, kChanges},
    {"sort", "- reverse?", Sort, kChanges},
};

constexpr Function kDictMethods[] = {
    {"clear", "-", ClearMap, kChanges},
    {"copy", "-", CopyMap},
    {"get", "- key default?", [](Call& c) { return c.Map(0).Find(c[1]).value_or(c[2]); }},
    {"items", "-", [](Call& c) { return c.MakeList(Pairs(c.runtime, c.Map(0))); }},
    {"keys", "-", [](Call& c) { return c.MakeList(c.Items(0)); }},
    {"pop", "- key default?", PopKey, kChanges},
    {"setdefault", "- key default?", SetDefault, kChanges},
    {"update", "- -? **", UpdateMap, kChanges},
    {"values", "-", Values},
};

}  // namespace

std::span<const Function> ListMethods() { return kListMethods; }
std::span<const Function> DictMethods() { return kDictMethods; }

}  // namespace jinja
