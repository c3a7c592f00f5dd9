// A parsed template.
#pragma once

#include <deque>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "lib/jinja/settings.h"
#include "lib/jinja/value.h"

namespace jinja {

enum class Operator : uint8_t {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kFloorDivide,
  kModulo,
  kPower,
  kConcatenate,
  kEqual,
  kNotEqual,
  kLess,
  kLessOrEqual,
  kGreater,
  kGreaterOrEqual,
  kIn,
  kNotIn,
};

struct Node {
  // With each kind, its children. A target is a kName, a kTuple of targets, or a kAttribute.
  enum class Kind : uint8_t {
    kAbsent,  // A part that was left out.

    // Statements. The parser spells the others with these: `macro` and `import` set a variable,
    // and `filter` and `call` print.
    kBlock,    // statements
    kText,     //
    kPrint,    // value
    kIf,       // condition, block, condition, block, ..., and perhaps a last block
    kFor,      // target, items, condition, block, block for no items
    kSet,      // target, value
    kWith,     // a kSet for each variable, block
    kInclude,  // name

    // Expressions.
    kLiteral,      //
    kName,         //
    kList,         // items
    kTuple,        // items
    kDict,         // key, value, key, value, ...
    kAttribute,    // owner
    kItem,         // owner, key
    kSlice,        // owner, start, stop, step
    kNot,          // value
    kSign,         // value
    kAnd,          // left, right
    kOr,           // left, right
    kBinary,       // left, right
    kComparison,   // first, and a kOperand for each further one
    kOperand,      // value
    kConditional,  // value, condition, other value
    kCall,         // arguments
    kMethod,       // owner, arguments
    kFilter,       // subject, arguments; also a test
    kKeyword,      // value; an argument by name, or a macro's parameter and its default
    kCapture,      // block
    kMacro,        // a kKeyword for each parameter, block
    kModule,       // name, and a kAttribute for each thing that `from` takes out of it
  };

  Kind kind = Kind::kAbsent;
  Operator op = Operator::kAdd;
  // Of kInclude and kModule.
  bool with_context = false;
  bool ignore_missing = false;
  // Whether the block of a kFor names `loop`, or that of a kMacro names `caller`.
  bool uses_implicit_name = false;
  // Part of the source's text, and so also the node's position: a name, an operator or a text.
  std::string_view text;
  Value literal;
  // Of kFilter, and of a kCall that is not to a macro.
  const Function* function = nullptr;
  std::vector<Node> children;
  // Of a block with a scope of its own: the names that it sets before it reads them. They hide
  // outer variables from the start.
  std::vector<std::string_view> unset;
};

// An error, at a place in a source's text.
struct Problem {
  const char* at;
  std::string message;
};

// One template or partial. Its nodes point into it, so it never moves.
struct Source {
  Source() = default;
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;

  bool Holds(const char* at) const {
    return !std::less()(at, text.data()) && !std::less()(text.data() + text.size(), at);
  }

  std::string name;
  std::string text;
  Spacing spacing;
  // Ansible sees to it that the output ends with as many line ends as the template did.
  size_t final_newlines = 0;
  // The string literals whose text had to be unescaped.
  std::deque<std::string> strings;
  Node root;
  // The names that it sets anywhere.
  std::set<std::string_view> bound;
  std::vector<Problem> problems;
};

inline constexpr std::string_view kInPlaceOfLoopIndex =
    "write loop.index0 to count from 0 or loop.index1 to count from 1";

// Ansible takes "./a" for "a".
inline std::string_view PartialName(std::string_view written) {
  return written.substr(written.starts_with("./") ? 2 : 0);
}

// Calls `visit` for `node` and all below it.
template <typename Visit>
void Walk(const Node& node, const Visit& visit) {
  visit(node);
  for (const Node& child : node.children) Walk(child, visit);
}

}  // namespace jinja
