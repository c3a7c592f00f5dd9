#include <algorithm>
#include <inja/inja.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "lib/rpc/load.h"
#include "services/naming/template.h"
#include "services/naming/template_functions.h"

namespace lockstep::naming {
namespace {

using Kind = Syntax::Kind;
using Token = inja::Token::Kind;

// These two bound the depth of the tree, and so of every recursion over it.
constexpr size_t kMaxTokensInTag = 500;
constexpr size_t kMaxNesting = 200;
// The memory that a token comes to take, in inja's tree and then in ours.
constexpr size_t kTokenWeight = 320;

struct Problem {
  size_t offset;
  std::string message;
};

inja::LexerConfig Dialect() {
  // In config files, "##" and "${#x}" are text. No UTF-8 text has these bytes.
  inja::LexerConfig config;
  config.line_statement = "\xFF";
  config.comment_open = config.comment_open_force_lstrip = "\xFE";
  config.update_open_chars();
  return config;
}

bool EndsOperand(const inja::Token& token) {
  if (token.kind == Token::Id) {
    return !std::set<std::string_view>{"and", "or", "not", "in", "if"}.contains(token.text);
  }
  return token.kind == Token::String || token.kind == Token::Number ||
         token.kind == Token::RightParen || token.kind == Token::RightBracket ||
         token.kind == Token::RightBrace;
}

// Refuses what inja's parser would crash on, read a file for, or report without a line.
class Screen {
 public:
  // Returns what is wrong with the next token, if anything.
  std::string Check(const inja::Token& token) {
    const inja::Token before = std::exchange(previous_, token);
    if (token.kind == Token::Text || token.kind == Token::StatementOpen ||
        token.kind == Token::ExpressionOpen) {
      tokens_in_tag_ = 0;
      return brackets_ == 0 ? "" : "a bracket is not closed";
    }
    if (++tokens_in_tag_ > kMaxTokensInTag) return "the expression is too long";
    if (before.kind == Token::StatementOpen) return CheckStatement(token.text);
    if (token.text == "if" && before.text == "else") return Open("else if");
    if (token.text == "'") return "strings need double quotes";
    if (token.kind == Token::Pipe && (brackets_ > 0 || !EndsOperand(before))) {
      return "| needs a value before it";
    }
    if (token.kind == Token::Dot && brackets_ == 0 && !EndsOperand(before)) {
      return "write a variable without a leading dot, as in values.workers";
    }
    if (token.kind == Token::LeftBracket && EndsOperand(before)) {
      return "use at(x, \"key\") in place of x[\"key\"]";
    }
    return CheckLiteral(token);
  }

 private:
  std::string Open(std::string_view statement) {
    open_.push_back(statement);
    return open_.size() > kMaxNesting ? "statements nest too deeply" : "";
  }

  std::string CheckStatement(std::string_view word) {
    if (word == "if" || word == "for") return Open(word);
    if (word == "set") return "";
    if (word == "elif") return "use \"else if\" in place of \"elif\"";
    if (word != "else" && word != "endif" && word != "endfor") {
      return "the only statements are if, else, for and set";
    }
    while (word == "endif" && !open_.empty() && open_.back() == "else if") open_.pop_back();
    const std::string_view opener = word == "endfor" ? "for" : "if";
    if (open_.empty() || !open_.back().ends_with(opener)) {
      return absl::StrCat(word, " without matching ", opener);
    }
    if (word != "else") open_.pop_back();
    return "";
  }

  std::string CheckLiteral(const inja::Token& token) {
    const bool opens = token.kind == Token::LeftBracket || token.kind == Token::LeftBrace;
    const bool closes = token.kind == Token::RightBracket || token.kind == Token::RightBrace;
    if (brackets_ == 0) literal_ = token.text.begin();
    if (opens) ++brackets_;
    if (closes && brackets_ > 0) --brackets_;
    const bool complete =
        brackets_ == 0 && (closes || token.kind == Token::String || token.kind == Token::Number);
    return complete && !ParseJson({literal_, token.text.end()}).ok() ? "a literal is not valid JSON"
                                                                     : "";
  }

  inja::Token previous_;
  size_t tokens_in_tag_ = 0;
  std::vector<std::string_view> open_;
  size_t brackets_ = 0;
  std::string_view::const_iterator literal_{};
};

std::optional<Problem> FindProblem(std::string_view text, const inja::LexerConfig& dialect) {
  inja::Lexer lexer(dialect);
  lexer.start(text);
  Screen screen;
  for (inja::Token token = lexer.scan(); token.kind != Token::Eof; token = lexer.scan()) {
    std::string message(rpc::Hold(kTokenWeight).message());
    if (message.empty()) message = screen.Check(token);
    if (!message.empty()) {
      return Problem{static_cast<size_t>(token.text.data() - text.data()), std::move(message)};
    }
  }
  return std::nullopt;
}

// The parser only asks whether a function exists.
const inja::FunctionStorage& KnownFunctions() {
  static const inja::FunctionStorage known = [] {
    inja::FunctionStorage functions;
    for (const Function& function : Functions()) {
      functions.add_callback(function.name, static_cast<int>(function.parameters.size()), nullptr);
    }
    return functions;
  }();
  return known;
}

std::string NameOf(const inja::FunctionNode& call) {
  using enum inja::FunctionStorage::Operation;
  static const std::map<inja::FunctionStorage::Operation, std::string> symbols = {
      {Not, "not"},
      {And, "and"},
      {Or, "or"},
      {In, "in"},
      {Equal, "=="},
      {NotEqual, "!="},
      {Greater, ">"},
      {GreaterEqual, ">="},
      {Less, "<"},
      {LessEqual, "<="},
      {Add, "+"},
      {Subtract, "-"},
      {Multiplication, "*"},
      {Division, "/"},
      {Power, "^"},
      {Modulo, "%"},
      {AtId, "."}};
  return call.name.empty() ? symbols.at(call.operation) : call.name;
}

// Turns inja's tree into ours.
Syntax Convert(const inja::AstNode& node, std::string_view text) {
  Syntax syntax{.offset = node.pos};
  const auto add = [&](const inja::AstNode& child) {
    syntax.children.push_back(Convert(child, text));
  };
  // An empty tag has no expression, which the evaluator reports as a variable without a name.
  const auto add_expression = [&](const inja::ExpressionListNode& list) {
    if (list.root != nullptr) return add(*list.root);
    syntax.children.push_back({.kind = Kind::kVariable, .offset = node.pos, .names = {""}});
  };
  if (const auto* block = dynamic_cast<const inja::BlockNode*>(&node)) {
    for (const auto& child : block->nodes) add(*child);
  } else if (const auto* run = dynamic_cast<const inja::TextNode*>(&node)) {
    syntax.kind = Kind::kText;
    syntax.text = text.substr(run->pos, run->length);
  } else if (const auto* print = dynamic_cast<const inja::ExpressionListNode*>(&node)) {
    syntax.kind = Kind::kPrint;
    add_expression(*print);
  } else if (const auto* branch = dynamic_cast<const inja::IfStatementNode*>(&node)) {
    syntax.kind = Kind::kIf;
    add_expression(branch->condition);
    add(branch->true_statement);
    add(branch->false_statement);
  } else if (const auto* loop = dynamic_cast<const inja::ForStatementNode*>(&node)) {
    syntax.kind = Kind::kFor;
    if (const auto* pairs = dynamic_cast<const inja::ForObjectStatementNode*>(loop)) {
      syntax.names = {pairs->key, pairs->value};
    } else {
      syntax.names = {dynamic_cast<const inja::ForArrayStatementNode&>(*loop).value};
    }
    add_expression(loop->condition);
    add(loop->body);
  } else if (const auto* set = dynamic_cast<const inja::SetStatementNode*>(&node)) {
    syntax.kind = Kind::kSet;
    syntax.names = {set->key};
    add_expression(set->expression);
  } else if (const auto* literal = dynamic_cast<const inja::LiteralNode*>(&node)) {
    syntax.kind = Kind::kLiteral;
    syntax.literal = literal->value;
  } else if (const auto* variable = dynamic_cast<const inja::DataNode*>(&node)) {
    syntax.kind = Kind::kVariable;
    syntax.text = variable->name;
    syntax.names = absl::StrSplit(variable->name, '.');
  } else {
    const auto& call = dynamic_cast<const inja::FunctionNode&>(node);
    syntax.kind = Kind::kCall;
    syntax.text = NameOf(call);
    for (const auto& argument : call.arguments) add(*argument);
  }
  return syntax;
}

void CollectVariables(const Syntax& syntax, std::set<std::string>& variables) {
  if (syntax.kind == Kind::kVariable) variables.insert(syntax.text);
  for (const Syntax& child : syntax.children) CollectVariables(child, variables);
}

}  // namespace

absl::StatusOr<Template> Template::Parse(std::string name, std::string text) {
  Template result(std::move(name), std::move(text));
  if (result.text_.size() > kMaxTemplateBytes) return result.ErrorAt(0, "larger than 1 MiB");
  const inja::LexerConfig dialect = Dialect();
  if (const std::optional<Problem> problem = FindProblem(result.text_, dialect)) {
    return result.ErrorAt(problem->offset, problem->message);
  }
  const inja::ParserConfig no_files{.search_included_templates_in_files = false};
  inja::TemplateStorage no_includes;
  try {
    inja::Parser parser(no_files, dialect, no_includes, KnownFunctions());
    result.root_ = Convert(parser.parse(result.text_, {}).root, result.text_);
  } catch (const inja::InjaError& error) {
    // What follows "got" is the template's own text, and a Secret's template may hold secrets.
    return absl::InvalidArgumentError(
        absl::StrCat(result.name_, ":", error.location.line, ": ",
                     error.message.substr(0, error.message.find(", got"))));
  }
  return result;
}

std::set<std::string> Template::Variables() const {
  std::set<std::string> variables;
  CollectVariables(root_, variables);
  return variables;
}

absl::Status Template::ErrorAt(size_t offset, std::string_view message) const {
  const auto line = 1 + std::ranges::count(std::string_view(text_).substr(0, offset), '\n');
  return absl::InvalidArgumentError(absl::StrCat(name_, ":", line, ": ", message));
}

}  // namespace lockstep::naming
