// The runtime, and the values and failures that it holds.

#include "lib/jinja/runtime.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "absl/container/inlined_vector.h"
#include "absl/hash/hash.h"
#include "absl/strings/ascii.h"
#include "lib/jinja/failure.h"
#include "lib/jinja/value.h"

namespace jinja {

Value Runtime::Keep(std::string_view text) {
  if (text.size() > kMaxBytes) TooLarge();
  Charge(32 + text.size());
  char* const copy = static_cast<char*>(arena.allocate(text.size() + 1, 1));
  std::ranges::copy(text, copy);
  return Value::View({copy, text.size()});
}

Value Runtime::MakeList(std::vector<Value> items, Type type) {
  Charge(sizeof(List) + sizeof(Value) * items.size());
  return {type, lists_.emplace_back(List{.items = std::move(items)})};
}

Value Runtime::MakeDict(Type type) {
  Charge(sizeof(Dict));
  return {type, dicts_.emplace_back(*this)};
}

Value Runtime::Defer(Failure failure) {
  Charge(sizeof(failure) + failure.message.size() + sizeof(Value) * failure.others.size());
  if (failure.site == nullptr) failure.site = site;
  return Value(failures_.emplace_back(std::move(failure)));
}

Value Runtime::Recover(Failure failure) {
  using enum Failure::Kind;
  if (failure.kind == kLimit || failure.kind == kRefused) throw std::move(failure);
  if (failure.kind == kBlank) failure.kind = kError;
  ChargeSteps(kStepsToUnwind);
  return Defer(std::move(failure));
}

Value Runtime::Import(const nlohmann::json& json) {
  if (json.is_string()) return Value::View(json.get_ref<const std::string&>());
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_float()) return json.get<double>();
  if (json.is_number_unsigned() && json.get<uint64_t>() > std::numeric_limits<int64_t>::max()) {
    return Defer({Failure::Kind::kRefused, "an integer of more than 63 bits is not supported"});
  }
  if (json.is_number()) return json.get<int64_t>();
  if (!json.is_structured()) return {};
  if (const auto known = imported_.find(&json); known != imported_.end()) return known->second;

  const Descent descent(*this);
  Value value;
  if (json.is_object()) {
    value = {Type::kDict, dicts_.emplace_back(*this, &json)};
    value.dict().sharing = Sharing::kSettled;
  } else {
    std::vector<Value> items;
    items.reserve(json.size());
    for (const nlohmann::json& item : json) items.push_back(Import(item));
    value = MakeList(std::move(items));
    value.list().sharing = Sharing::kSettled;
  }
  return imported_[&json] = value;
}

std::optional<Value> Runtime::ImportMember(const nlohmann::json& object, std::string_view key) {
  if (!object.is_object()) return std::nullopt;
  const auto& members = object.get_ref<const nlohmann::json::object_t&>();
  const auto member = members.find(key);
  return member == members.end() ? std::nullopt : std::optional(Import(member->second));
}

void Runtime::Ambiguous(std::string_view what, std::string_view rewrite) const {
  Throw(Failure::Kind::kRefused, AmbiguityMessage(settings, what, rewrite));
}

std::string AmbiguityMessage(const Settings& settings, std::string_view what,
                             std::string_view rewrite) {
  return absl::StrCat(what, " means something else in Jinja2; ", rewrite, ", or ",
                      settings.how_to_choose_ansible);
}

namespace {

[[noreturn]] void RefuseKey(Value key) {
  if (key.is(Type::kTuple) || key.is(Type::kRange)) Unsupported(Describe(key.type()), " as a key");
  Mistyped("a string or a number as a key", key);
}

Sharing* SharingOf(Value value) {
  if (value.is_sequence()) return &value.list().sharing;
  return value.is_dict() || value.is(Type::kNamespace) ? &value.dict().sharing : nullptr;
}

// Goes inside whatever `next` changes. Values can nest deeper than the stack, so this is a loop.
template <typename Next>
void Advance(Value root, Next next) {
  if (SharingOf(root) == nullptr) return;
  absl::InlinedVector<Value, 8> changed;
  const auto visit = [&](Value value) {
    Sharing* sharing = SharingOf(value);
    if (sharing == nullptr || next(*sharing) == *sharing) return;
    *sharing = next(*sharing);
    changed.push_back(value);
  };
  visit(root);
  while (!changed.empty()) {
    const Value container = changed.back();
    changed.pop_back();
    if (container.is_sequence()) {
      for (const Value item : container.items()) visit(item);
    } else {
      for (const auto& [key, value] : container.dict().entries()) visit(value);
    }
  }
}

}  // namespace

size_t Dict::KeyHash::operator()(Value key) const {
  if (key.is_string()) return absl::HashOf(key.string());
  if (key.is_none()) return 0;
  // Equal numbers are one key, and large integers that share a double must still be told apart.
  const bool is_whole =
      key.is_int() || (std::abs(key.number()) < 0x1p63 && key.number() == std::trunc(key.number()));
  if (!is_whole) return absl::HashOf(key.number());
  return absl::HashOf(key.is_int() ? key.integer() : static_cast<int64_t>(key.number()));
}

bool Dict::KeyEqual::operator()(Value a, Value b) const {
  if (a.is_string() && b.is_string()) return a.string() == b.string();
  if (a.is_number() && b.is_number()) return Exactly(a) == Exactly(b);
  return a.is_none() && b.is_none();
}

std::span<const Dict::Entry> Dict::entries() {
  ReadAll();
  return entries_;
}

std::vector<std::string_view> Dict::Names(
    absl::FunctionRef<bool(std::string_view)> harmless) const {
  std::vector<std::string_view> names;
  if (object_ != nullptr) {
    for (auto member = object_->begin(); member != object_->end(); ++member) {
      names.emplace_back(member.key());
    }
  }
  for (const auto& [key, value] : entries_) {
    if (key.is_string() && harmless(key.string())) names.push_back(key.string());
  }
  return names;
}

std::optional<Value> Dict::Find(Value key) {
  Admit(key);
  if (unread_ != nullptr) {
    return key.is_string() ? runtime_.ImportMember(*unread_, key.string()) : std::nullopt;
  }
  const auto found = positions_.find(key);
  return found == positions_.end() ? std::nullopt : std::optional(entries_[found->second].second);
}

void Dict::Set(Value key, Value value) {
  Admit(key);
  ReadAll();
  const auto [position, is_new] = positions_.try_emplace(key, entries_.size());
  if (is_new) {
    runtime_.ChargeSteps(1);
    entries_.emplace_back(key, value);
  } else {
    entries_[position->second].second = value;
  }
}

void Dict::Erase(Value key) {
  ReadAll();
  const auto erased = positions_.extract(key);
  if (erased.empty()) return;
  runtime_.ChargeSteps(entries_.size() - erased.mapped());
  entries_.erase(entries_.begin() + static_cast<ptrdiff_t>(erased.mapped()));
  for (size_t i = erased.mapped(); i < entries_.size(); ++i) positions_[entries_[i].first] = i;
}

void Dict::ReadAll() {
  if (unread_ == nullptr) return;
  const auto& members = std::exchange(unread_, nullptr)->get_ref<const nlohmann::json::object_t&>();
  const auto add = [this](const auto& member) {
    Set(Value::View(member.first), runtime_.Import(member.second));
  };
  if (runtime_.key_order == KeyOrder::kSorted) {
    std::for_each(members.begin(), members.end(), add);
  } else {
    std::for_each(members.rbegin(), members.rend(), add);
  }
}

void Dict::Admit(Value key) {
  if (key.is_string()) {
    runtime_.Charge(key.string().size());
  } else if (!CanBeKey(key)) {
    RefuseKey(key);
  }
}

std::string_view Describe(Type type) {
  constexpr std::string_view kNames[] = {
      "undefined", "none",    "a boolean", "an integer",  "a float", "a string", "a list",
      "a tuple",   "a range", "a map",     "a namespace", "a macro", "a loop"};
  return kNames[static_cast<size_t>(type)];
}

bool IsTrue(Value value) {
  if (value.is_int()) return value.integer() != 0;
  if (value.is_number()) return value.number() != 0;
  if (value.is_string()) return !value.string().empty();
  if (value.is_sequence()) return !value.items().empty();
  if (value.is_dict()) return value.dict().size() > 0;
  return !IsBlank(value) && !Defined(value).is_none();
}

void NoteNamed(Value value) {
  Advance(value, [](Sharing now) { return now == Sharing::kTemporary ? Sharing::kNamed : now; });
}

void NotePassedThroughCall(Value value) {
  Advance(value, [](Sharing now) {
    if (now == Sharing::kTemporary) return Sharing::kSettled;
    return now == Sharing::kNamed ? Sharing::kFrozen : now;
  });
}

void RequireChangeable(Value container) {
  if (*SharingOf(container) != Sharing::kFrozen) return;
  Fail("changing ", Describe(container.type()),
       " that was printed, or passed to a macro or through a call, is not supported; change a "
       "copy, or keep it in a namespace");
}

namespace {

constexpr size_t kLongestName = 100;

// Counts letters that were added, left out, changed or swapped, whatever their case.
size_t Typos(std::string_view a, std::string_view b) {
  const auto same = [&](size_t i, size_t j) {
    return absl::ascii_tolower(a[i - 1]) == absl::ascii_tolower(b[j - 1]);
  };
  std::vector<size_t> older(b.size() + 1), old(b.size() + 1), row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (same(i, j) ? 0 : 1)});
      const bool swapped = i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j);
      if (swapped) row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

}  // namespace

void Throw(Failure::Kind kind, std::string message) {
  throw Failure{.kind = kind, .message = std::move(message)};
}

void Mistyped(std::string_view wanted, Value found) {
  Fail("expected ", wanted, ", but found ", Describe(Defined(found).type()));
}

void PassLimit(const char* message) { Throw(Failure::Kind::kLimit, message); }

void Raise(const Failure& failure) { throw Failure(failure); }

void TooLarge() { PassLimit("the result is too large"); }

std::string Suggestion(std::string_view misspelt, const std::vector<std::string_view>& known) {
  if (misspelt.size() > kLongestName) return "";
  std::string_view nearest;
  size_t allowed = std::min<size_t>(misspelt.size() / 3, 2);
  for (const std::string_view name : known) {
    const size_t gap =
        std::max(name.size(), misspelt.size()) - std::min(name.size(), misspelt.size());
    if (name == misspelt || gap > allowed) continue;
    const size_t typos = Typos(misspelt, name);
    if (typos > allowed || (typos == allowed && !nearest.empty())) continue;
    nearest = name;
    allowed = typos;
  }
  return nearest.empty() ? "" : absl::StrCat("; did you mean ", nearest, "?");
}

std::string_view Short(std::string_view name) {
  size_t size = std::min(name.size(), kLongestName);
  while (size < name.size() && (name[size] & 0xC0) == 0x80) --size;
  return name.substr(0, size);
}

}  // namespace jinja
