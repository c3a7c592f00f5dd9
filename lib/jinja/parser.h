// Builds a source's tree by recursive descent: parse_statement.cc from pieces, and
// parse_expression.cc from one tag's tokens. An error ends only its tag, so one parse finds them
// all.
#pragma once

#include <initializer_list>
#include <memory>
#include <optional>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "lib/jinja/function.h"
#include "lib/jinja/lexer.h"
#include "lib/jinja/syntax.h"

namespace jinja {

// The result has `problems` if the text is not valid. A partial has the `inherited` spacing.
std::unique_ptr<Source> ParseSource(std::string_view name, std::string_view text,
                                    const Settings& settings, std::optional<Spacing> inherited);

class Parser {
 public:
  Parser(Source& source, std::string_view text, const Settings& settings,
         std::optional<Spacing> inherited)
      : source_(source), settings_(settings), lexer_(source, text, settings, inherited) {}

  void ParseAll();

 private:
  using Kind = Node::Kind;
  using Keywords = std::initializer_list<std::string_view>;

  // Statements. Each begins after its keyword, and ends after its last tag.
  Node Block(std::string_view opener, Keywords enders);
  Node Body(std::string_view opener, std::string_view ender);
  Node Statement();
  Node If(std::string_view keyword);
  Node For(std::string_view keyword);
  Node Set(std::string_view keyword);
  Node With(std::string_view keyword);
  Node MacroDefinition(std::string_view keyword);
  Node CallBlock(std::string_view keyword);
  Node FilterBlock(std::string_view keyword);
  Node Include(std::string_view keyword);
  Node Import(std::string_view keyword);
  Node FromImport(std::string_view keyword);
  [[noreturn]] void UnknownStatement(std::string_view keyword);

  Node Target();
  Node TargetName();
  std::vector<Node> Parameters();
  void MacroBody(Node& macro, std::string_view opener, std::string_view ender);
  bool ContextClause(Node& node);
  // Runs `parse`, which should read the rest of the tag. False if it reported an error.
  bool RestOfTag(absl::FunctionRef<void()> parse);

  // Expressions, from the loosest binding to the tightest.
  Node Expressions(bool with_conditional = true);
  Node Expression();
  Node Or();
  Node And();
  Node Not();
  Node Comparison();
  Node Binary(int least_precedence);
  Node Filtered();
  Node Signed();
  Node Postfix(Node owner);
  Node Primary();

  Node Filters(Node subject);
  Node Filter(Node subject);
  Node Test(Node subject);
  Node Call(std::string_view name);
  Node Subscript(Node owner, std::string_view bracket);
  void Arguments(Node& call);
  void Resolve(Node& call, Role role, std::string_view name);
  void Items(std::string_view close, absl::FunctionRef<void()> item);
  std::string DottedName();

  // Tokens.
  const Token& Peek(size_t ahead = 0) const {
    return piece_.tokens[std::min(next_ + ahead, piece_.tokens.size() - 1)];
  }
  // A string's text includes its quotes, so it is never taken for a keyword or a symbol.
  bool At(std::string_view text) const { return Peek().text == text; }
  std::string_view Take();
  bool Accept(std::string_view text);
  void Expect(std::string_view text);
  std::string_view Name();

  void Report(std::string_view at, std::string message);

  template <typename... Children>
  static Node Make(Kind kind, std::string_view text, Children... children) {
    Node node{.kind = kind, .text = text};
    node.children.reserve(sizeof...(children));
    (node.children.push_back(std::move(children)), ...);
    return node;
  }

  Source& source_;
  const Settings& settings_;
  Lexer lexer_;
  Piece piece_;
  size_t next_ = 0;
  // The current piece ended a block that lacks its own end, and is still to be read.
  bool held_back_ = false;
  // For each open block, the keywords that would end it.
  std::vector<Keywords> open_;
  // Open blocks, and the branches of open `if`s.
  size_t nesting_ = 0;
  // How often each has been named so far.
  size_t loop_mentions_ = 0;
  size_t caller_mentions_ = 0;
  int open_loops_ = 0;
  int open_macros_ = 0;
};

}  // namespace jinja
