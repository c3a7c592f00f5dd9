#include "lib/jinja/value.h"

#include <cmath>

#include "absl/functional/function_ref.h"
#include "absl/hash/hash.h"
#include "lib/jinja/failure.h"
#include "lib/jinja/runtime.h"

namespace jinja {
namespace {

Sharing* SharingOf(Value value) {
  if (value.is_sequence()) return &value.list().sharing;
  return value.is_dict() || value.is(Type::kNamespace) ? &value.dict().sharing : nullptr;
}

// Goes inside whatever `next` changes. Values can nest deeper than the stack, so this is a loop.
void Advance(Value root, absl::FunctionRef<Sharing(Sharing)> next) {
  std::vector<Value> changed;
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

std::vector<std::string_view> Dict::Names() const {
  std::vector<std::string_view> names;
  if (unread_ != nullptr) {
    for (auto member = unread_->begin(); member != unread_->end(); ++member) {
      names.emplace_back(member.key());
    }
  }
  for (const auto& [key, value] : entries_) {
    if (key.is_string()) names.push_back(key.string());
  }
  return names;
}

std::optional<Value> Dict::Find(Value key) {
  Admit(key);
  if (unread_ != nullptr) {
    const auto member = key.is_string() ? unread_->find(key.string()) : unread_->end();
    return member == unread_->end() ? std::nullopt : std::optional(runtime_.Import(*member));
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
  for (const auto& [key, member] : members) Set(Value::View(key), runtime_.Import(member));
}

void Dict::Admit(Value key) {
  if (key.is(Type::kTuple) || key.is(Type::kRange)) Unsupported(Describe(key.type()), " as a key");
  if (!CanBeKey(key)) Mistyped("a string or a number as a key", key);
  if (key.is_string()) runtime_.Charge(key.string().size());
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

}  // namespace jinja
