// What goes wrong in a template. A Failure is thrown, or carried by an undefined value until that
// is used. Its message may name what the template names, but never a value or a literal's text.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "lib/jinja/value.h"

namespace jinja {

struct Node;

struct Failure {
  enum class Kind {
    kMissing,   // Something is undefined. `default` and `is defined` are about this kind.
    kBlank,     // An inline `if` without `else` was false. It prints as nothing.
    kError,     // The statement fails, and the next one runs.
    kRefused,   // As kError, but Ansible might go on, so it is never left to see if it matters.
    kLimit,     // The parse or render ends.
    kReported,  // It follows from an error that the user is told of already.
  };

  Kind kind = Kind::kError;
  // Empty for a name or key that is missing, which is described only if it comes to be reported.
  std::string message = {};
  // Null for whatever is being evaluated.
  const Node* site = nullptr;
  // The name or literal key that was missing, and where it was looked for: none for a variable.
  std::string_view key = {};
  Value owner = {};
  // It was looked for in a partial that does not see the caller's variables.
  bool is_out_of_context = false;
  // The further undefined values that the same macro or block tried to write.
  std::vector<Value> others = {};
};

[[noreturn]] void Throw(Failure::Kind kind, std::string message);

template <typename... Pieces>
[[noreturn]] void Fail(const Pieces&... message) {
  Throw(Failure::Kind::kError, absl::StrCat(message...));
}

// For what Ansible can do and this library cannot.
template <typename... Pieces>
[[noreturn]] void Unsupported(const Pieces&... what) {
  Throw(Failure::Kind::kRefused, absl::StrCat(what..., " is not supported"));
}

// If `found` is undefined, that is the failure.
[[noreturn]] void Mistyped(std::string_view wanted, Value found);

[[noreturn]] void TooLarge();

// Throws the failure of an undefined value.
inline Value Defined(Value value) {
  if (value.is_undefined()) throw Failure(value.failure());
  return value;
}

inline bool IsMissing(Value value) {
  return value.is_undefined() && value.failure().kind == Failure::Kind::kMissing;
}

inline bool IsBlank(Value value) {
  return value.is_undefined() && value.failure().kind == Failure::Kind::kBlank;
}

// "; did you mean NAME?", or nothing if no name in `known` is near.
std::string Suggestion(std::string_view misspelt, const std::vector<std::string_view>& known);

// A name, cut to a length that suits a message.
std::string_view Short(std::string_view name);

}  // namespace jinja
