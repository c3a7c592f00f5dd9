// Filters over whatever a loop can visit. As in Ansible, each gives a list and never a generator.

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "lib/jinja/builtins.h"
#include "lib/jinja/literal.h"
#include "lib/jinja/operators.h"
#include "lib/jinja/print.h"
#include "lib/jinja/text.h"

namespace jinja {
namespace {

// Gets from an item what an argument such as attribute='a.0.b' names. None names the item itself.
class Getter {
 public:
  Getter(Runtime& runtime, Value path, bool fold_case = false, Value fallback = {})
      : runtime_(runtime), fold_case_(fold_case), fallback_(fallback) {
    if (!path.is_string()) {
      if (!path.is_none()) keys_.push_back(path);
      return;
    }
    for (const std::string_view key : Split(path.string(), ".")) {
      const bool is_index = !key.empty() && std::ranges::all_of(key, absl::ascii_isdigit);
      keys_.push_back(is_index ? *ParseInt(key, 10) : Value::View(key));
    }
  }

  Value operator()(Value item) const {
    runtime_.ChargeSteps(keys_.size());
    for (const Value key : keys_) {
      item = Item(runtime_, item, key);
      if (IsMissing(item) && !fallback_.is_none()) item = fallback_;
    }
    return fold_case_ && item.is_string() ? runtime_.Keep(Lower(item.string())) : item;
  }

 private:
  Runtime& runtime_;
  bool fold_case_;
  Value fallback_;
  std::vector<Value> keys_;
};

// Tells which values it has been shown before.
class Seen {
 public:
  explicit Seen(Runtime& runtime, const std::vector<Value>& values = {})
      : runtime_(runtime), scalars_(runtime) {
    for (const Value value : values) Add(value);
  }

  bool Has(Value value) {
    if (Dict::CanBeKey(Defined(value))) return scalars_.Find(value).has_value();
    return std::ranges::any_of(others_, [&](Value other) { return Equal(runtime_, other, value); });
  }

  // False if it was there already.
  bool Add(Value value) {
    if (Has(value)) return false;
    Dict::CanBeKey(value) ? scalars_.Set(value, {}) : others_.push_back(value);
    return true;
  }

 private:
  Runtime& runtime_;
  Dict scalars_;
  std::vector<Value> others_;
};

struct Keyed {
  Value key;
  Value item;
};

template <typename GetKey>
std::vector<Keyed> SortedBy(Runtime& runtime, const std::vector<Value>& items, const GetKey& key_of,
                            bool reverse = false) {
  std::vector<Keyed> keyed;
  keyed.reserve(items.size());
  for (const Value item : items) keyed.push_back({key_of(item), item});
  const auto before = [&](Value a, Value b) {
    return std::is_lt(Order(runtime, reverse ? b : a, reverse ? a : b));
  };
  std::ranges::stable_sort(keyed, before, &Keyed::key);
  return keyed;
}

Value ItemsOf(const Call& call, const std::vector<Keyed>& keyed) {
  std::vector<Value> items(keyed.size());
  std::ranges::transform(keyed, items.begin(), &Keyed::item);
  return call.MakeList(std::move(items));
}

Value Sort(Call& call) {
  std::vector<Getter> getters;
  const Value paths =
      call[3].is_string() ? call.MakeStrings(Split(call.String(3), ",")) : call.MakeList({call[3]});
  for (const Value path : paths.items()) getters.emplace_back(call.runtime, path, !call.Flag(2));
  const auto key_of = [&](Value item) {
    std::vector<Value> key;
    key.reserve(getters.size());
    for (const Getter& getter : getters) key.push_back(Defined(getter(item)));
    return call.MakeList(std::move(key));
  };
  return ItemsOf(call, SortedBy(call.runtime, call.Items(0), key_of, call.Flag(1)));
}

Value DictSort(Call& call) {
  const std::string_view by = call.String(2, "key");
  if (by != "key" && by != "value") Fail("by must be key or value");
  const Getter key_of(call.runtime, by == "key" ? 0 : 1, !call.Flag(1));
  return ItemsOf(call,
                 SortedBy(call.runtime, Pairs(call.runtime, call.Map(0)), key_of, call.Flag(3)));
}

Value GroupBy(Call& call) {
  const Getter key_of(call.runtime, call[1], !call.Flag(3), call[2]);
  const Getter name_of(call.runtime, call[1], /*fold_case=*/false, call[2]);
  std::vector<Value> groups;
  for (Value last_key; const auto& [key, item] : SortedBy(call.runtime, call.Items(0), key_of)) {
    if (groups.empty() || !Equal(call.runtime, key, last_key)) {
      groups.push_back(call.runtime.MakeTuple({Defined(name_of(item)), call.MakeList({})}));
      groups.back().list().is_group = true;
    }
    groups.back().items()[1].items().push_back(item);
    last_key = key;
  }
  return call.MakeList(std::move(groups));
}

template <Operator kBeats>
Value Extreme(Call& call) {
  const Getter key_of(call.runtime, call[2], !call.Flag(1));
  std::optional<Keyed> best;
  for (const Value item : call.Items(0)) {
    const Value key = Defined(key_of(item));
    if (!best || Holds(call.runtime, kBeats, key, best->key)) best = {key, item};
  }
  return best ? best->item
              : call.runtime.Missing(absl::StrCat(call.function.name, ": there are no items"));
}

template <bool kLast>
Value End(Call& call) {
  const Value items = call[0].is_sequence() ? call[0] : call.MakeList(call.Items(0));
  if (!items.items().empty()) return kLast ? items.items().back() : items.items().front();
  return call.runtime.Missing(absl::StrCat(call.function.name, ": there are no items"));
}

Value Unique(Call& call) {
  std::vector<Value> items = call.Items(0);
  const Getter key_of(call.runtime, call[2], !call.Flag(1));
  const auto is_hashable = [&](Value item) {
    const Value key = key_of(item);
    if (key.is(Type::kTuple) && !std::ranges::all_of(key.items(), Dict::CanBeKey)) return false;
    return !key.is_dict() && !key.is(Type::kList);
  };
  // Where Jinja2's filter fails, Ansible falls back on one that minds case and has no options.
  const bool falls_back = !std::ranges::all_of(items, is_hashable);
  if (falls_back && (call.Flag(2) || (call[1].is(Type::kBool) && !call.Flag(1)))) {
    Fail("lists and maps cannot be compared with these options");
  }
  Seen seen(call.runtime);
  std::vector<Value> unique;
  for (const Value item : items) {
    if (seen.Add(falls_back ? item : key_of(item))) unique.push_back(item);
  }
  return call.MakeList(std::move(unique));
}

// Ansible promises no order for these. Ours is that in which the items first come.
template <bool kOnlyLeft, bool kBoth, bool kOnlyRight>
Value SetOperation(Call& call) {
  const std::vector<Value> left = call.Items(0);
  const std::vector<Value> right = call.Items(1);
  Seen in_right(call.runtime, right);
  Seen seen(call.runtime);
  std::vector<Value> result;
  for (const Value item : left) {
    if (seen.Add(item) && (in_right.Has(item) ? kBoth : kOnlyLeft)) result.push_back(item);
  }
  for (const Value item : right) {
    if (seen.Add(item) && kOnlyRight) result.push_back(item);
  }
  return call.MakeList(std::move(result));
}

// A filter or test that is named by the argument at `position`, and gets those after it.
class Delegate {
 public:
  Delegate(const Call& call, Role role, size_t position) : runtime_(call.runtime) {
    const std::span<const Value> rest = call.From(position);
    arguments_ = {{rest.begin(), rest.end()}, call.arguments.keywords};
    const std::string_view name = call.String(position);
    function_ = FindFunction(runtime_.settings, role, name, arguments_.shape());
    if (function_ == nullptr) {
      // Only a name that the template spells out may be shown, since a value may be a secret.
      const bool is_literal = std::ranges::any_of(runtime_.site->children, [&](const Node& child) {
        return child.literal.is_string() && child.literal.string() == name;
      });
      Throw(Failure::Kind::kRefused,
            UnknownFunction(runtime_.settings, role, is_literal ? name : "named here"));
    }
    std::string misfit = function_->Misfit(arguments_.shape());
    if (!misfit.empty()) Throw(Failure::Kind::kRefused, std::move(misfit));
  }

  Value operator()(Value item) {
    arguments_.positional[0] = item;
    return Invoke(runtime_, *function_, arguments_, /*piped=*/true);
  }

 private:
  Runtime& runtime_;
  const Function* function_;
  Arguments arguments_;
};

Value Map(Call& call) {
  if (!call.Flag(0)) return call.MakeList({});
  std::vector<Value> items = Iterate(call.runtime, call[0]);
  if (call.From(1).empty()) {
    const std::optional<Value> attribute = call.Keyword("attribute");
    const std::optional<Value> fallback = call.Keyword("default");
    if (!attribute || call.arguments.keywords.size() > (fallback ? 2 : 1)) {
      Fail("expected a filter's name, or attribute and perhaps default");
    }
    const Getter getter(call.runtime, *attribute, /*fold_case=*/false, fallback.value_or(Value()));
    std::ranges::transform(items, items.begin(), getter);
  } else {
    std::ranges::transform(items, items.begin(), Delegate(call, Role::kFilter, 1));
  }
  return call.MakeList(std::move(items));
}

template <bool kKeep, bool kByAttribute>
Value Select(Call& call) {
  if (!call.Flag(0)) return call.MakeList({});
  const Getter subject_of(call.runtime, kByAttribute ? call[1] : Value());
  constexpr size_t kTestName = kByAttribute ? 2 : 1;
  std::optional<Delegate> test;
  if (!call.From(kTestName).empty()) test.emplace(call, Role::kTest, kTestName);
  std::vector<Value> chosen;
  for (const Value item : Iterate(call.runtime, call[0])) {
    const Value subject = subject_of(item);
    if (IsTrue(test ? (*test)(subject) : subject) == kKeep) chosen.push_back(item);
  }
  return call.MakeList(std::move(chosen));
}

Value Join(Call& call) {
  const Getter getter(call.runtime, call[2]);
  const std::string_view separator = call.Find(1) ? call.Text(1) : "";
  std::string joined;
  for (std::string_view before; const Value item : call.Items(0)) {
    Append(joined, std::exchange(before, separator));
    Append(joined, ToText(call.runtime, getter(item)));
  }
  return call.Keep(joined);
}

Value Sum(Call& call) {
  const Getter getter(call.runtime, call[1]);
  Value total = call.Find(2).value_or(0);
  if (total.is_string()) Mistyped("a number or a list to start with", total);
  // Python keeps what rounding loses in a sum of floats, and adds it at the end.
  double lost = 0;
  for (const Value item : call.Items(0)) {
    const Value term = getter(item);
    const Value before = std::exchange(total, Calculate(call.runtime, Operator::kAdd, total, term));
    if (!before.is(Type::kFloat) || !term.is(Type::kFloat)) continue;
    const auto [small, large] =
        std::minmax({before.number(), term.number()},
                    [](double a, double b) { return std::abs(a) < std::abs(b); });
    lost += (large - total.number()) + small;
  }
  return lost == 0 ? total : Finite(total.number() + lost);
}

Value Reverse(Call& call) {
  if (call[0].is_string()) return Slice(call.runtime, call[0], {}, {}, -1);
  std::vector<Value> items = call.Items(0);
  std::ranges::reverse(items);
  return call.MakeList(std::move(items));
}

Value Batch(Call& call) {
  const int64_t size = call.Int(1);
  if (size <= 0) Unsupported("a batch of less than one item");
  std::vector<Value> batches;
  for (const Value item : call.Items(0)) {
    if (batches.empty() || std::ssize(batches.back().items()) == size) {
      batches.push_back(call.MakeList({}));
    }
    batches.back().items().push_back(item);
  }
  if (!batches.empty() && !call[2].is_none()) {
    call.runtime.ChargeSteps(size);
    batches.back().items().resize(size, call[2]);
  }
  return call.MakeList(std::move(batches));
}

Value Columns(Call& call) {
  const std::vector<Value> items = call.Items(0);
  const int64_t count = call.Int(1);
  if (count == 0) Fail("there must be at least one slice");
  std::vector<Value> columns;
  auto next = items.begin();
  for (int64_t i = 0; i < count; ++i) {
    const bool is_longer = i < std::ssize(items) % count;
    const auto first = std::exchange(next, next + std::ssize(items) / count + (is_longer ? 1 : 0));
    columns.push_back(call.MakeList({first, next}));
    if (!is_longer && !call[2].is_none()) columns.back().items().push_back(call[2]);
  }
  return call.MakeList(std::move(columns));
}

template <bool kLongest>
Value Zip(Call& call) {
  if (call.arguments.keywords.size() > (call.Keyword("fillvalue") ? 1 : 0)) {
    Unsupported("a named argument other than fillvalue");
  }
  std::vector<std::vector<Value>> lists;
  for (size_t i = 0; i < call.From(0).size(); ++i) lists.push_back(call.Items(i));
  const auto [shortest, longest] = std::ranges::minmax_element(lists, {}, std::ranges::size);
  std::vector<Value> rows;
  for (size_t i = 0; i < (kLongest ? longest : shortest)->size(); ++i) {
    std::vector<Value> row;
    row.reserve(lists.size());
    for (const std::vector<Value>& list : lists) {
      row.push_back(i < list.size() ? list[i] : call.Keyword("fillvalue").value_or(Value()));
    }
    rows.push_back(call.runtime.MakeTuple(std::move(row)));
  }
  return call.MakeList(std::move(rows));
}

Value Product(Call& call) {
  std::vector<Value> rows = {call.runtime.MakeTuple({})};
  for (size_t i = 0; i < call.From(0).size(); ++i) {
    const std::vector<Value> items = call.Items(i);
    for (const Value row : std::exchange(rows, {})) {
      for (const Value item : items) {
        rows.emplace_back(call.runtime.MakeTuple(row.items())).items().push_back(item);
      }
    }
  }
  return call.MakeList(std::move(rows));
}

Value FlattenLevels(Call& call) {
  std::vector<Value> flat;
  Flatten(call.runtime, call.Items(0), call[1].is_none() ? kMaxDepth : call.Int(1),
          call.Flag(2, true), flat);
  return call.MakeList(std::move(flat));
}

Value LengthOf(Call& call) { return Length(call[0]); }

constexpr Function kListFilters[] = {
    {"batch", "value linecount fill_with?", Batch},
    {"count", "obj", LengthOf, kReadsMarkup},
    {"dictsort", "value case_sensitive? by? reverse?", DictSort},
    {"difference", "a b", SetOperation<true, false, false>},
    {"first", "seq", End<false>},
    {"flatten", "mylist levels? skip_nulls?", FlattenLevels},
    {"groupby", "value attribute default? case_sensitive?", GroupBy},
    {"intersect", "a b", SetOperation<false, true, false>},
    {"join", "value d? attribute?", Join, kReadsMarkup},
    {"last", "seq", End<true>},
    {"length", "obj", LengthOf, kReadsMarkup},
    {"list", "value", [](Call& c) { return c.MakeList(c.Items(0)); }},
    {"map", "- * **", Map},
    {"max", "value case_sensitive? attribute?", Extreme<Operator::kGreater>},
    {"min", "value case_sensitive? attribute?", Extreme<Operator::kLess>},
    {"product", "iterable *", Product},
    {"reject", "value * **", Select<false, false>},
    {"rejectattr", "value attribute * **", Select<false, true>},
    {"reverse", "value", Reverse},
    {"select", "value * **", Select<true, false>},
    {"selectattr", "value attribute * **", Select<true, true>},
    {"slice", "value slices fill_with?", Columns},
    {"sort", "value reverse? case_sensitive? attribute?", Sort},
    {"sum", "iterable attribute? start?", Sum},
    {"symmetric_difference", "a b", SetOperation<true, false, true>},
    {"union", "a b", SetOperation<true, true, true>},
    {"unique", "a case_sensitive? attribute?", Unique},
    {"zip", "iterable *", Zip<false>},
    {"zip_longest", "iterable * **", Zip<true>},
};

}  // namespace

void Flatten(Runtime& runtime, std::span<const Value> items, int64_t levels, bool skip_nulls,
             std::vector<Value>& flat) {
  const Runtime::Descent descent(runtime);
  runtime.ChargeSteps(items.size());
  for (const Value item : items) {
    const bool is_null = Defined(item).is_none() ||
                         (item.is_string() && (item.string() == "None" || item.string() == "null"));
    if (item.is_sequence() && levels > 0) {
      Flatten(runtime, item.items(), levels - 1, skip_nulls, flat);
    } else if (!is_null || !skip_nulls) {
      flat.push_back(item);
    }
  }
}

std::span<const Function> ListFilters() { return kListFilters; }

}  // namespace jinja
