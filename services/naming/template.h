// Config templates. inja parses them, and our own evaluator runs them, because inja's has no limit
// on time or memory, crashes on `1 % 0` or `first([])`, and quotes values in its errors.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/base/json.h"

namespace lockstep::naming {

inline constexpr size_t kMaxTemplateBytes = 1 << 20;

// The work that one context may cost. A step counts 32, and a byte that a function reads or writes
// counts 1. Unlike a time limit, this gives the same answer on a busy machine.
inline constexpr int64_t kRenderBudget = 32 << 20;

// A parsed template.
struct Syntax {
  enum class Kind {
    kBlock,     // children: statements
    kText,      // text
    kPrint,     // children: the expression
    kIf,        // children: condition, then, else
    kFor,       // names: the item, or the key and the value; children: the collection, the body
    kSet,       // names: the variable; children: its value
    kLiteral,   // literal
    kVariable,  // text: the dotted path; names: its parts
    kCall,      // text: the function or operator; children: its arguments
  };

  Kind kind = Kind::kBlock;
  // In the template's text.
  size_t offset = 0;
  std::string text;
  std::vector<std::string> names;
  Json literal;
  std::vector<Syntax> children;
};

// Thread-safe. Errors are INVALID_ARGUMENT and begin with "NAME:LINE".
class Template {
 public:
  static absl::StatusOr<Template> Parse(std::string name, std::string text);

  // Takes its work out of `budget`. Errors never quote `context`.
  absl::StatusOr<std::string> Render(const Json& context, int64_t& budget) const;

  // The dotted paths that it names.
  std::set<std::string> Variables() const;

 private:
  Template(std::string name, std::string text) : name_(std::move(name)), text_(std::move(text)) {}

  absl::Status ErrorAt(size_t offset, std::string_view message) const;

  std::string name_;
  std::string text_;
  Syntax root_;
};

}  // namespace lockstep::naming
