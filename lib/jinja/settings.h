// What a program can choose about its templates, and the limits that it cannot.
#pragma once

#include <compare>
#include <cstddef>
#include <functional>
#include <span>
#include <string>

#include "absl/status/status.h"

namespace jinja {

// Of a template, its output, and any string that it makes.
inline constexpr size_t kMaxBytes = 1 << 20;
// Of a range, and of the parts of a split string.
inline constexpr size_t kMaxItems = 100'000;
// These two bound the depth of a syntax tree, and so of every recursion over it. A dot and the name
// after it are counted apart from a tag's other tokens.
inline constexpr size_t kMaxTokensInTag = 500;
inline constexpr size_t kMaxNesting = 200;
// Of statements, expressions, macro calls, includes and nested values, all together.
inline constexpr int kMaxDepth = 1000;
inline constexpr size_t kMaxErrors = 20;

enum class Dialect {
  // As ansible-core 2.20.
  kAnsible,
  // Jinja2's grammar, for text that should stay as it is written:
  // - Values print as JSON, and line ends are kept. `{{-` and `{%-` remove only indentation.
  // - `null`, `else if`, `^`, `for key, value in map`, `loop.index1`, `loop.is_first`,
  //   `loop.is_last` and `loop.parent` are understood, and a name may contain - and /.
  // - What `set` does in a loop outlasts the loop.
  // - Comments, `loop.index` and the like, which readers take in two ways, are refused.
  kPlain,
};

struct Function;

struct Settings {
  Dialect dialect = Dialect::kAnsible;
  // Each can be called as `f(a, b)` and as `a | f(b)`, and hides a built-in one in calls with its
  // number of arguments. They must outlive the templates.
  std::span<const Function> functions;
  // Completes "..., or " where the plain dialect refuses what Ansible's would take.
  std::string how_to_choose_ansible = "choose Ansible's dialect";
  // If set, it is asked before a parse takes more memory. An error ends the parse.
  std::function<absl::Status(size_t bytes)> reserve;

  bool plain() const { return dialect == Dialect::kPlain; }
};

// Jinja2's options of these names. A template can set them in a first line "#jinja2: ...".
struct Spacing {
  bool trim_blocks = true;
  bool lstrip_blocks = false;
  bool keep_trailing_newline = false;

  auto operator<=>(const Spacing&) const = default;
};

// A JSON object has no order, so a render has to choose one for its keys.
enum class KeyOrder { kSorted, kReversed };

}  // namespace jinja
