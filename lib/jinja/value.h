// The values of a template, with Python's types. A Value is a small handle: what it points to
// belongs to the Runtime, the syntax tree or the caller's variables, and lasts until the render
// ends.
#pragma once

#include <concepts>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"

namespace jinja {

class Dict;
class Loop;
class Runtime;
struct Failure;
struct List;
struct Macro;

enum class Type : uint8_t {
  kUndefined,  // A failure that counts only once the value is used.
  kNone,
  kBool,
  kInt,
  kFloat,
  kString,
  kList,
  kTuple,
  kRange,
  kDict,
  kNamespace,  // Also an imported partial.
  kMacro,
  kLoop,
};

class Value {
 public:
  Value() = default;
  // These are implicit, so that a function can return a number or a truth as it is.
  template <std::integral T>
  Value(T number)  // NOLINT(google-explicit-constructor)
      : type_(std::same_as<T, bool> ? Type::kBool : Type::kInt),
        int_(static_cast<int64_t>(number)) {}
  Value(double number)  // NOLINT(google-explicit-constructor)
      : type_(Type::kFloat), float_(number) {}

  Value(Type type, List& list) : type_(type), list_(&list) {}
  Value(Type type, Dict& dict) : type_(type), dict_(&dict) {}
  explicit Value(const Failure& failure) : type_(Type::kUndefined), failure_(&failure) {}
  explicit Value(const Macro& macro) : type_(Type::kMacro), macro_(&macro) {}
  explicit Value(Loop& loop) : type_(Type::kLoop), loop_(&loop) {}

  // A string that does not own `text`. Runtime::Keep() makes one that does.
  static Value View(std::string_view text) {
    Value value;
    value.type_ = Type::kString;
    value.size_ = static_cast<uint32_t>(text.size());
    value.characters_ = text.data();
    return value;
  }

  Type type() const { return type_; }
  bool is(Type type) const { return type_ == type; }
  bool is_undefined() const { return is(Type::kUndefined); }
  bool is_none() const { return is(Type::kNone); }
  bool is_string() const { return is(Type::kString); }
  bool is_dict() const { return is(Type::kDict); }
  // As in Python, true and false are integers.
  bool is_int() const { return is(Type::kInt) || is(Type::kBool); }
  bool is_number() const { return is_int() || is(Type::kFloat); }
  bool is_sequence() const { return is(Type::kList) || is(Type::kTuple) || is(Type::kRange); }

  // REQUIRES: the value has that type.
  int64_t integer() const { return int_; }
  double number() const { return is_int() ? static_cast<double>(int_) : float_; }
  std::string_view string() const { return {characters_, size_}; }
  List& list() const { return *list_; }
  std::vector<Value>& items() const;
  Dict& dict() const { return *dict_; }
  const Failure& failure() const { return *failure_; }
  const Macro& macro() const { return *macro_; }
  Loop& loop() const { return *loop_; }

  // Jinja2's Markup: a string that has been escaped for HTML, and escapes what it is combined with.
  bool is_markup() const { return markup_; }
  Value AsMarkup() const {
    Value marked = *this;
    marked.markup_ = true;
    return marked;
  }

 private:
  Type type_ = Type::kNone;
  bool markup_ = false;
  uint32_t size_ = 0;
  union {
    int64_t int_ = 0;
    double float_;
    const char* characters_;
    List* list_;
    Dict* dict_;
    const Failure* failure_;
    const Macro* macro_;
    Loop* loop_;
  };
};

// Whether a list or map can be changed in place. Where a template's own list passes through a call,
// Jinja2 shares it and Ansible copies it, and Ansible prints other lists only when the render ends.
// A change after either has no one meaning, so it is refused.
enum class Sharing : uint8_t {
  kTemporary,  // Made by the expression at hand.
  kNamed,      // Made by the template, and held by a variable.
  kSettled,    // Shared through calls, in both.
  kFrozen,
};

struct List {
  std::vector<Value> items;
  Sharing sharing = Sharing::kTemporary;
  // A pair from `groupby`, whose items are also called "grouper" and "list".
  bool is_group = false;
};

inline std::vector<Value>& Value::items() const { return list_->items; }

// Keeps its keys in the order in which they came. Keys are strings, numbers, truths or none.
class Dict {
 public:
  using Entry = std::pair<Value, Value>;

  // One that stands for `object` reads it only as far as it is asked to.
  explicit Dict(Runtime& runtime, const nlohmann::json* object = nullptr)
      : runtime_(runtime), object_(object), unread_(object) {}

  static bool CanBeKey(Value value) {
    return value.is_string() || value.is_number() || value.is_none();
  }

  size_t size() const { return unread_ != nullptr ? unread_->size() : entries_.size(); }
  // Valid until the next change.
  std::span<const Entry> entries();
  // The keys that a message may show: those of the JSON object, and those that are `harmless`. Any
  // other may have been made from a value. It costs nothing, so it cannot fail.
  std::vector<std::string_view> Names(absl::FunctionRef<bool(std::string_view)> harmless) const;
  std::optional<Value> Find(Value key);
  void Set(Value key, Value value);
  void Erase(Value key);

  Sharing sharing = Sharing::kTemporary;

 private:
  struct KeyHash {
    size_t operator()(Value key) const;
  };
  struct KeyEqual {
    bool operator()(Value a, Value b) const;
  };

  void ReadAll();
  void Admit(Value key);

  Runtime& runtime_;
  const nlohmann::json* object_;
  const nlohmann::json* unread_;
  std::vector<Entry> entries_;
  absl::flat_hash_map<Value, size_t, KeyHash, KeyEqual> positions_;
};

// "a string", "a list" and so on.
std::string_view Describe(Type type);

// Holds every integer and every float without rounding. REQUIRES: a number.
inline long double Exactly(Value number) {
  return number.is_int() ? static_cast<long double>(number.integer()) : number.number();
}

// False for false, none, zero, and an empty string, list or map.
bool IsTrue(Value value);

// Each moves `value`, and what it holds, on through the states of Sharing.
void NoteNamed(Value value);
void NotePassedThroughCall(Value value);

// Fails if the list or map is frozen.
void RequireChangeable(Value container);

}  // namespace jinja
