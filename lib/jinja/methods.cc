// The methods of strings, lists and maps.

#include <algorithm>

#include "absl/strings/strip.h"
#include "lib/jinja/builtins.h"
#include "lib/jinja/operators.h"
#include "lib/jinja/print.h"
#include "lib/jinja/text.h"

namespace jinja {
namespace {

template <Ends kEnds>
Value StripEnds(Call& call) {
  return Value::View(Strip(call.String(0), kEnds, call.MaybeString(1)));
}

template <bool kAtEnd>
Value HasAffix(Call& call) {
  const std::string_view text = call.String(0);
  const std::vector<Value> affixes =
      call[1].is(Type::kTuple) ? call.Items(1) : std::vector{call[1]};
  return std::ranges::any_of(affixes, [&](Value affix) {
    call.runtime.Charge(StringOf(affix).size());
    return kAtEnd ? text.ends_with(affix.string()) : text.starts_with(affix.string());
  });
}

template <bool kLast, bool kMustFind>
Value Position(Call& call) {
  const std::string_view text = call.String(0);
  const size_t at = kLast ? FindLast(text, call.String(1)) : Find(text, call.String(1));
  if (at != kNowhere) return CountCharacters(text.substr(0, at));
  if (kMustFind) Fail("the text is not in the string");
  return -1;
}

Value CountParts(Call& call) {
  const std::string_view text = call.String(0);
  const std::string_view part = call.String(1);
  if (part.empty()) return CountCharacters(text) + 1;
  return (text.size() - Replace(text, part, "").size()) / part.size();
}

template <bool kLast>
Value Partition(Call& call) {
  const std::string_view text = call.String(0);
  const std::string_view separator = call.String(1);
  const std::vector<std::string_view> halves =
      kLast ? SplitFromRight(text, separator, 1) : Split(text, separator, 1);
  if (halves.size() == 2) return call.MakeStrings({halves[0], separator, halves[1]}, Type::kTuple);
  return call.MakeStrings({kLast ? "" : text, "", kLast ? text : ""}, Type::kTuple);
}

Value JoinMethod(Call& call) {
  std::string joined;
  for (std::string_view separator; const Value item : call.Items(1)) {
    Append(joined, std::exchange(separator, call.String(0)));
    Append(joined, StringOf(item));
  }
  return call.Keep(joined);
}

template <char kAlign>
Value Justify(Call& call) {
  const std::string_view fill = call.String(2, " ");
  if (CountCharacters(fill) != 1) Fail("the fill must be one character");
  return call.Keep(kAlign == '^' ? Center(call.String(0), call.Int(1), fill)
                                 : Pad(call.String(0), call.Int(1), kAlign, fill));
}

Value ZeroFill(Call& call) {
  const std::string_view text = call.String(0);
  const int64_t sign = text.starts_with('-') || text.starts_with('+') ? 1 : 0;
  const int64_t width = std::max<int64_t>(call.Int(1), 0) - sign;
  return call.Keep(absl::StrCat(text.substr(0, sign), Pad(text.substr(sign), width, '>', "0")));
}

// Unlike the filter, it begins a word after anything that has no case.
Value TitleMethod(Call& call) {
  call.runtime.ChargeSteps(call.String(0).size());
  std::string title;
  for (bool in_word = false; const std::string_view character : Characters(call.String(0))) {
    title += in_word ? Lower(character) : Capitalize(character);
    in_word = IsLower(character) || IsUpper(character);
  }
  return call.Keep(title);
}

template <bool (*kTest)(std::string_view)>
Value Is(Call& call) {
  return kTest(call.String(0));
}

bool IsDigits(std::string_view text) {
  if (!IsAscii(text) && IsAlphanumeric(text) && HasForeignDigit(text)) {
    Unsupported("a digit outside ASCII");
  }
  return IsDecimal(text);
}

bool IsSpaces(std::string_view text) { return !text.empty() && Strip(text, Ends::kLeft).empty(); }

constexpr Function kStringMethods[] = {
    {"capitalize", "-", [](Call& c) { return c.Keep(Capitalize(c.String(0))); }},
    {"center", "- width fillchar?", Justify<'^'>},
    {"count", "- sub", CountParts},
    {"endswith", "- suffix", HasAffix<true>},
    {"find", "- sub", Position<false, false>},
    {"format", "- * **", [](Call& c) { return c.Keep(FormatWithBraces(c)); }},
    {"index", "- sub", Position<false, true>},
    {"isalnum", "-", Is<IsAlphanumeric>},
    {"isalpha", "-", Is<IsAlpha>},
    {"isascii", "-", Is<IsAscii>},
    {"isdecimal", "-", Is<IsDecimal>},
    {"isdigit", "-", Is<IsDigits>},
    {"islower", "-", Is<IsLower>},
    {"isnumeric", "-", Is<IsDigits>},
    {"isspace", "-", Is<IsSpaces>},
    {"isupper", "-", Is<IsUpper>},
    {"join", "- iterable", JoinMethod},
    {"ljust", "- width fillchar?", Justify<'<'>},
    {"lower", "-", [](Call& c) { return c.Keep(Lower(c.String(0))); }},
    {"lstrip", "- chars?", StripEnds<Ends::kLeft>},
    {"partition", "- sep", Partition<false>},
    {"removeprefix", "- prefix",
     [](Call& c) { return Value::View(absl::StripPrefix(c.String(0), c.String(1))); }},
    {"removesuffix", "- suffix",
     [](Call& c) { return Value::View(absl::StripSuffix(c.String(0), c.String(1))); }},
    {"replace", "- old new count?",
     [](Call& c) { return c.Keep(Replace(c.String(0), c.String(1), c.String(2), c.Int(3, -1))); }},
    {"rfind", "- sub", Position<true, false>},
    {"rindex", "- sub", Position<true, true>},
    {"rjust", "- width fillchar?", Justify<'>'>},
    {"rpartition", "- sep", Partition<true>},
    {"rsplit", "- sep? maxsplit?",
     [](Call& c) {
       return c.MakeStrings(SplitFromRight(c.String(0), c.MaybeString(1), c.Int(2, -1)));
     }},
    {"rstrip", "- chars?", StripEnds<Ends::kRight>},
    {"split", "- sep? maxsplit?",
     [](Call& c) { return c.MakeStrings(Split(c.String(0), c.MaybeString(1), c.Int(2, -1))); }},
    {"splitlines", "- keepends?",
     [](Call& c) { return c.MakeStrings(SplitLines(c.String(0), c.Flag(1))); }},
    {"startswith", "- prefix", HasAffix<false>},
    {"strip", "- chars?", StripEnds<Ends::kBoth>},
    {"title", "-", TitleMethod},
    {"upper", "-", [](Call& c) { return c.Keep(Upper(c.String(0))); }},
    {"zfill", "- width", ZeroFill},
};

}  // namespace

std::span<const Function> StringMethods() { return kStringMethods; }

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

Value IndexMethod(Call& call) {
  const std::vector<Value>& items = call[0].items();
  const auto found =
      std::ranges::find_if(items, [&](Value item) { return Equal(call.runtime, item, call[1]); });
  if (found == items.end()) Fail("the item is not in the list");
  return found - items.begin();
}

Value CountMethod(Call& call) {
  // Ansible's count misses the items of a list that it has not looked at yet.
  if (call[0].is(Type::kList) && !call.runtime.settings.plain()) {
    Throw(Failure::Kind::kRefused,
          "the method count of a list is not supported; write | select('eq', x) | length");
  }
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
  items.erase(items.begin() + IndexMethod(call).integer());
  return {};
}

Value ReverseMethod(Call& call) {
  std::ranges::reverse(ItemsToShift(call));
  return {};
}

Value SortMethod(Call& call) {
  if (!call.From(1).empty()) Fail("write reverse=true");
  std::vector<Value> sorted = ItemsToShift(call);
  const bool reverse = call.Flag(1);
  std::ranges::stable_sort(sorted, [&](Value a, Value b) {
    return std::is_lt(Order(call.runtime, reverse ? b : a, reverse ? a : b));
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
    {"count", "- item", CountMethod},
    {"extend", "- items", Extend, kChanges},
    {"index", "- item", IndexMethod},
    {"insert", "- index item", Insert, kChanges},
    {"pop", "- index?", PopItem, kChanges},
    {"remove", "- item", Remove, kChanges},
    {"reverse", "-", ReverseMethod, kChanges},
    {"sort", "- reverse?", SortMethod, kChanges},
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
