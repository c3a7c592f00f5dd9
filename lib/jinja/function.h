// Filters, tests, methods and global functions: how one is declared, found and called.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "lib/jinja/runtime.h"

namespace jinja {

class Call;

// The arguments of a call, without their values.
struct Shape {
  size_t positional = 0;
  std::vector<std::string_view> keywords = {};
};

struct Arguments {
  Shape shape() const;

  // A filter's or test's subject, or a method's owner, comes first.
  absl::InlinedVector<Value, 4> positional;
  std::vector<std::pair<std::string_view, Value>> keywords;
};

struct Function {
  enum Trait : unsigned {
    // It gets undefined arguments. Any other function gives the first of them as its result.
    kTakesUndefined = 1,
    // An argument that fails in any way arrives as an undefined one.
    kCatchesFailures = 2 | kTakesUndefined,
    // It takes escaped text as a string. With neither of these two, escaped text is refused.
    kReadsMarkup = 4,
    kKeepsMarkup = 8 | kReadsMarkup,
    // It changes its first argument, so its failure counts even if its result is not used.
    kChanges = 16 | kReadsMarkup,
  };

  bool has(Trait trait) const { return (traits & trait) == trait; }
  // What is wrong with calling it so, if anything.
  std::string Misfit(const Shape& shape) const;

  std::string_view name;
  // Such as "value old new count?". "*" allows further arguments, and "**" further named ones.
  // One that is called "-" cannot be named, which leaves every name free for "**".
  std::string_view parameters;
  Value (*body)(Call& call);
  unsigned traits = 0;
};

// What a function's body sees. Parameters go by their position in `Function::parameters`, however
// they were given. A getter fails if the argument has another type.
class Call {
 public:
  Call(Runtime& runtime, const Function& function, const Arguments& arguments, bool piped)
      : runtime(runtime), function(function), arguments(arguments), piped(piped) {}

  std::optional<Value> Find(size_t parameter) const;
  // None if it was left out.
  Value operator[](size_t parameter) const { return Find(parameter).value_or(Value()); }
  std::optional<Value> Keyword(std::string_view name) const;
  std::span<const Value> From(size_t position) const;

  bool Flag(size_t parameter, bool fallback = false) const;
  int64_t Int(size_t parameter, int64_t fallback = 0) const;
  double Number(size_t parameter) const;
  std::string_view String(size_t parameter, std::string_view fallback = "") const;
  // Nothing if it was left out or is none.
  std::optional<std::string_view> MaybeString(size_t parameter) const;
  // Any value, as text.
  std::string_view Text(size_t parameter) const;
  // What a loop over it would visit. Fails if one of them is undefined.
  std::vector<Value> Items(size_t parameter) const;
  Dict& Map(size_t parameter) const;

  Value Keep(std::string text) const { return runtime.Keep(std::move(text)); }
  Value MakeList(std::vector<Value> items) const { return runtime.MakeList(std::move(items)); }
  // `parts` must be views of strings that last.
  Value MakeStrings(const std::vector<std::string_view>& parts, Type type = Type::kList) const;

  Runtime& runtime;
  const Function& function;
  const Arguments& arguments;
  // It was written as `a | f`.
  const bool piped;
};

// As in Ansible, a call that fails gives an undefined value, so that `a | default(b | mandatory)`
// fails only if it needs b. REQUIRES: the arguments fit.
Value Invoke(Runtime& runtime, const Function& function, const Arguments& arguments, bool piped);
// For a call that the parser could not check.
Value CheckAndInvoke(Runtime& runtime, const Function& function, const Arguments& arguments);

enum class Role { kGlobal, kFilter, kTest };

// Null if there is none.
const Function* FindBuiltIn(Role role, std::string_view name);
const Function* FindFunction(const Settings& settings, Role role, std::string_view name,
                             const Shape& shape);
const Function* FindMethod(Type owner, std::string_view name);

// Why there is none, and what may have been meant.
std::string UnknownFunction(const Settings& settings, Role role, std::string_view name,
                            std::vector<std::string_view> also_known = {});
std::string UnknownMethod(Type owner, std::string_view name);

// Whether Python gives values of this type an attribute of that name, supported here or not.
bool IsPythonAttribute(Type owner, std::string_view name);

}  // namespace jinja
