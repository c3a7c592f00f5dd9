// Filters for defaults, truth, numbers and maps, and the global functions.

#include <algorithm>
#include <cmath>

#include "absl/numeric/int128.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "lib/jinja/builtins.h"
#include "lib/jinja/literal.h"
#include "lib/jinja/operators.h"
#include "lib/jinja/print.h"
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

constexpr Function kValueFilters[] = {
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

std::span<const Function> ValueFilters() { return kValueFilters; }

namespace {

struct Merger {
  Value Maps(Value low, Value high) const {
    const Runtime::Descent descent(runtime);
    for (const Value map : {low, high}) {
      if (!map.is_dict()) Mistyped("a map", map);
      for (const auto& [key, value] : EntriesOf(runtime, map.dict(), /*sorted=*/false))
        Defined(value);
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

constexpr Function kMapFilters[] = {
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

std::span<const Function> MapFilters() { return kMapFilters; }
std::span<const Function> Globals() { return kGlobals; }

}  // namespace jinja
