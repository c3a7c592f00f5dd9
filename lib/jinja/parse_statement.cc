#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "lib/jinja/function.h"
#include "lib/jinja/parser.h"
#include "utf8_validity.h"

namespace jinja {
namespace {

// The memory that a token comes to take, in the tree and in what is made from it.
constexpr size_t kTokenWeight = 2 * sizeof(Node);

bool IsAmong(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

// What a chain of filters is applied to.
Node& Innermost(Node& filtered) {
  return filtered.kind == Node::Kind::kFilter ? Innermost(filtered.children[0]) : filtered;
}

// Only a template knows all its own names. A partial may call a macro of whoever includes it.
void ReportUnknownCalls(Source& source, const Settings& settings) {
  Walk(source.root, [&](const Node& node) {
    const bool is_unknown = node.kind == Node::Kind::kCall && node.function == nullptr &&
                            !source.bound.contains(node.text) && node.text != "caller";
    if (!is_unknown || source.problems.size() > kMaxErrors) return;
    const char* const start = node.text.data();
    source.problems.push_back({start, UnknownFunction(settings, Role::kGlobal, node.text,
                                                      {source.bound.begin(), source.bound.end()})});
  });
}

using Kind = Node::Kind;

// Jinja2 settles which scope a name belongs to when it compiles a template. If the first thing that
// a scope does with a name is to set it, the name is that scope's from the start: a loop or macro
// that reads it earlier finds it undefined, and does not see the caller's variable of that name.
//
// This takes a scope's names in the order in which they are used, and lists those in `unset`.
class Names {
 public:
  // `parameters` are the targets or parameters that the scope begins with.
  static void Analyse(Node& block, const Names* outer, const std::vector<Node*>& parameters) {
    Names names(block, outer);
    for (const Node* parameter : parameters) {
      Walk(*parameter, [&](const Node& node) { names.known_.insert(node.text); });
    }
    names.Visit(block, /*conditional=*/false);
    // An inner scope knows all of this one's names, also those that come after it.
    for (const auto& [inner, its_parameters] : names.inner_)
      Analyse(*inner, &names, its_parameters);
  }

 private:
  Names(Node& block, const Names* outer) : block_(block), outer_(outer) {}

  bool Knows(std::string_view name) const {
    return known_.contains(name) || (outer_ != nullptr && outer_->Knows(name));
  }

  void Store(Node& target, bool conditional) {
    if (target.kind == Kind::kAttribute) return Visit(target, conditional);
    for (Node& part : target.children) Store(part, conditional);
    if (target.kind != Kind::kName) return;
    if (!conditional && !Knows(target.text)) block_.unset.push_back(target.text);
    known_.insert(target.text);
  }

  void Visit(Node& node, bool conditional) {
    std::vector<Node>& children = node.children;
    std::vector<Node*> parameters;
    switch (node.kind) {
      case Kind::kSet:
        Visit(children[1], conditional);
        return Store(children[0], conditional);
      case Kind::kFor:
        inner_.push_back({&children[3], {&children[0]}});
        inner_.push_back({&children[4], {}});
        return Visit(children[1], conditional);
      case Kind::kWith:
        for (Node& set : std::span(children).first(children.size() - 1)) {
          Visit(set.children[1], conditional);
          parameters.push_back(&set.children[0]);
        }
        return inner_.push_back({&children.back(), std::move(parameters)});
      case Kind::kMacro:
      case Kind::kCapture:
        for (Node& parameter : std::span(children).first(children.size() - 1)) {
          parameters.push_back(&parameter);
        }
        return inner_.push_back({&children.back(), std::move(parameters)});
      case Kind::kName:
      case Kind::kCall:
        known_.insert(node.text);
        [[fallthrough]];
      default:
        for (Node& child : children) Visit(child, conditional || node.kind == Kind::kIf);
    }
  }

  Node& block_;
  const Names* outer_;
  absl::flat_hash_set<std::string_view> known_;
  std::vector<std::pair<Node*, std::vector<Node*>>> inner_;
};

}  // namespace

std::unique_ptr<Source> ParseSource(std::string_view name, std::string_view text,
                                    const Settings& settings, std::optional<Spacing> inherited) {
  auto source = std::make_unique<Source>();
  source->name = name;
  if (text.size() > kMaxBytes) {
    source->problems.push_back({source->text.data(), "larger than 1 MiB"});
  } else if (const size_t valid = utf8_range::SpanStructurallyValid(text); valid < text.size()) {
    source->text = text.substr(0, valid);
    source->problems.push_back({source->text.data() + valid, "the text is not UTF-8"});
  } else {
    Parser(*source, text, settings, inherited).ParseAll();
    if (!inherited) ReportUnknownCalls(*source, settings);
    if (source->problems.empty() && !settings.plain()) Names::Analyse(source->root, nullptr, {});
  }
  std::ranges::stable_sort(source->problems, {}, &Problem::at);
  return source;
}

void Parser::ParseAll() {
  try {
    source_.root = Block(source_.text, {});
  } catch (const Failure& limit) {
    Report(piece_.text, limit.message);
  }
}

// Stops at the keyword of one of the `enders`, and otherwise reports that `opener` has no end.
Node Parser::Block(std::string_view opener, Keywords enders) {
  if (nesting_++ > kMaxNesting) Throw(Failure::Kind::kLimit, "statements nest too deeply");
  open_.push_back(enders);
  Node block = Make(Kind::kBlock, opener);
  while (true) {
    if (!std::exchange(held_back_, false)) piece_ = lexer_.Next();
    next_ = 0;
    if (settings_.reserve) {
      const absl::Status room = settings_.reserve((piece_.tokens.size() + 1) * kTokenWeight);
      if (!room.ok()) Throw(Failure::Kind::kLimit, std::string(room.message()));
    }
    const bool is_statement = piece_.kind == Piece::Kind::kStatement;
    const auto ends = [&](Keywords words) { return is_statement && IsAmong(Peek().text, words); };
    if (ends(enders)) break;
    if (piece_.kind == Piece::Kind::kEnd || std::ranges::any_of(open_, ends)) {
      const bool gave_up = source_.problems.size() > kMaxErrors;
      if (enders.size() > 0 && !gave_up) {
        Report(opener, absl::StrCat(opener, " has no ", *std::rbegin(enders)));
      }
      held_back_ = true;
      break;
    }
    if (piece_.kind == Piece::Kind::kText) {
      block.children.push_back(Make(Kind::kText, piece_.text));
    } else if (is_statement) {
      block.children.push_back(Statement());
    } else {
      RestOfTag([&] { block.children.push_back(Make(Kind::kPrint, piece_.text, Expressions())); });
    }
  }
  open_.pop_back();
  --nesting_;
  return block;
}

// A block, and the tag that ends it.
Node Parser::Body(std::string_view opener, std::string_view ender) {
  Node block = Block(opener, {ender});
  if (!held_back_) RestOfTag([&] { Take(); });
  return block;
}

Node Parser::Statement() {
  const std::string_view keyword = Take();
  if (keyword == "if") return If(keyword);
  if (keyword == "for") return For(keyword);
  if (keyword == "set") return Set(keyword);
  if (keyword == "with") return With(keyword);
  if (keyword == "macro") return MacroDefinition(keyword);
  if (keyword == "call") return CallBlock(keyword);
  if (keyword == "filter") return FilterBlock(keyword);
  Node node;
  RestOfTag([&] {
    if (keyword == "include") {
      node = Include(keyword);
    } else if (keyword == "import") {
      node = Import(keyword);
    } else if (keyword == "from") {
      node = FromImport(keyword);
    } else {
      UnknownStatement(keyword);
    }
  });
  return node;
}

// The word is not repeated unless it is one of Jinja2's, since it may be part of a password.
void Parser::UnknownStatement(std::string_view keyword) {
  next_ = 0;
  if (keyword == "do") Fail("do is not supported; write {% set _ = ... %}");
  if (IsAmong(keyword, {"extends", "block", "endblock", "autoescape", "endautoescape", "break",
                        "continue", "trans", "endtrans", "debug", "print"})) {
    Unsupported(keyword);
  }
  if (IsAmong(keyword, {"else", "elif"})) Fail(keyword, " without matching if");
  if (IsAmong(keyword, {"endif", "endfor", "endset", "endwith", "endmacro", "endcall", "endfilter",
                        "endraw"})) {
    Fail(keyword, " without matching ", keyword.substr(3));
  }
  Fail("there is no such statement",
       Suggestion(keyword,
                  {"if",     "elif",      "else",    "endif",  "for",      "endfor", "set",
                   "endset", "with",      "endwith", "macro",  "endmacro", "call",   "endcall",
                   "filter", "endfilter", "include", "import", "from",     "raw",    "endraw"}));
}

Node Parser::If(std::string_view keyword) {
  Node node = Make(Kind::kIf, keyword);
  const size_t nesting = nesting_;
  for (bool has_condition = true; has_condition; ++nesting_) {
    RestOfTag([&] {
      node.children.push_back(Expressions(/*with_conditional=*/false));
      // Jinja2 allows Python's colon after `if`, `elif`, `else` and `for`.
      Accept(":");
    });
    node.children.push_back(Block(keyword, {"elif", "else", "endif"}));
    if (held_back_) break;
    const std::string_view ender = Take();
    has_condition = ender == "elif" || (ender == "else" && settings_.plain() && Accept("if"));
    if (has_condition) continue;
    RestOfTag([&] {
      if (At("if")) Fail("write elif in place of else if");
      if (ender == "else") Accept(":");
    });
    if (ender == "else") node.children.push_back(Body(keyword, "endif"));
  }
  nesting_ = nesting;
  return node;
}

Node Parser::For(std::string_view keyword) {
  Node node = Make(Kind::kFor, keyword, Node(), Node(), Node(), Node(), Node());
  ++open_loops_;
  RestOfTag([&] {
    node.children[0] = Target();
    Expect("in");
    node.children[1] = Expressions(/*with_conditional=*/false);
    if (Accept("if")) node.children[2] = Expression();
    if (At("recursive")) Unsupported("a recursive loop");
    Accept(":");
  });
  const size_t mentions = loop_mentions_;
  node.children[3] = Block(keyword, {"else", "endfor"});
  node.uses_implicit_name = loop_mentions_ > mentions || settings_.plain();
  --open_loops_;
  if (held_back_) return node;
  const bool has_else = Take() == "else";
  RestOfTag([&] {
    if (has_else) Accept(":");
  });
  if (has_else) node.children[4] = Body(keyword, "endfor");
  return node;
}

Node Parser::Set(std::string_view keyword) {
  bool has_body = false;
  Node node = Make(Kind::kSet, keyword, Node(), Node());
  const bool valid = RestOfTag([&] {
    if (Peek(1).text == ".") {
      Node owner = Make(Kind::kName, Name());
      Take();
      node.children[0] = Make(Kind::kAttribute, Name(), std::move(owner));
    } else {
      node.children[0] = Target();
    }
    has_body = At("|") || Peek().kind == Token::Kind::kEnd;
    if (!has_body) Expect("=");
    node.children[1] = has_body ? Filters(Make(Kind::kCapture, keyword)) : Expressions();
  });
  if (has_body && valid) Innermost(node.children[1]).children.push_back(Body(keyword, "endset"));
  return node;
}

Node Parser::FilterBlock(std::string_view keyword) {
  Node filtered = Make(Kind::kCapture, keyword);
  RestOfTag([&] { filtered = Filters(Filter(Make(Kind::kCapture, keyword))); });
  Innermost(filtered).children.push_back(Body(keyword, "endfilter"));
  return Make(Kind::kPrint, keyword, std::move(filtered));
}

Node Parser::With(std::string_view keyword) {
  Node node = Make(Kind::kWith, keyword);
  RestOfTag([&] {
    while (Peek().kind != Token::Kind::kEnd) {
      if (!node.children.empty()) Expect(",");
      Node target = Target();
      Expect("=");
      node.children.push_back(Make(Kind::kSet, keyword, std::move(target), Expression()));
    }
  });
  node.children.push_back(Body(keyword, "endwith"));
  return node;
}

Node Parser::MacroDefinition(std::string_view keyword) {
  Node name;
  Node macro = Make(Kind::kMacro, keyword);
  RestOfTag([&] {
    name = TargetName();
    macro.text = name.text;
    macro.children = Parameters();
  });
  MacroBody(macro, keyword, "endmacro");
  return Make(Kind::kSet, keyword, std::move(name), std::move(macro));
}

// Its block is a macro, which the call gets as the argument `caller`.
Node Parser::CallBlock(std::string_view keyword) {
  Node call;
  Node caller = Make(Kind::kMacro, keyword);
  RestOfTag([&] {
    if (At("(")) caller.children = Parameters();
    call = Expression();
    if (call.kind != Kind::kCall && call.kind != Kind::kMethod) Fail("expected a macro's call");
  });
  MacroBody(caller, keyword, "endcall");
  call.children.push_back(Make(Kind::kKeyword, "caller", std::move(caller)));
  return Make(Kind::kPrint, keyword, std::move(call));
}

void Parser::MacroBody(Node& macro, std::string_view opener, std::string_view ender) {
  const size_t mentions = caller_mentions_;
  ++open_macros_;
  macro.children.push_back(Body(opener, ender));
  --open_macros_;
  macro.uses_implicit_name = caller_mentions_ > mentions;
}

std::vector<Node> Parser::Parameters() {
  std::vector<Node> parameters;
  Expect("(");
  Items(")", [&] {
    const std::string_view name = TargetName().text;
    if (std::ranges::count(parameters, name, &Node::text) > 0) Fail("a parameter is repeated");
    Node fallback = Accept("=") ? Expression() : Node();
    const bool follows_default =
        !parameters.empty() && parameters.back().children[0].kind != Kind::kAbsent;
    if (follows_default && fallback.kind == Kind::kAbsent) {
      Fail("a parameter without a default follows one that has one");
    }
    parameters.push_back(Make(Kind::kKeyword, name, std::move(fallback)));
  });
  return parameters;
}

Node Parser::Include(std::string_view keyword) {
  Node node = Make(Kind::kInclude, keyword, Expression());
  node.ignore_missing = Accept("ignore");
  if (node.ignore_missing) Expect("missing");
  node.with_context = true;
  ContextClause(node);
  return node;
}

Node Parser::Import(std::string_view keyword) {
  Node module = Make(Kind::kModule, keyword, Expression());
  Expect("as");
  Node name = TargetName();
  ContextClause(module);
  return Make(Kind::kSet, keyword, std::move(name), std::move(module));
}

Node Parser::FromImport(std::string_view keyword) {
  Node module = Make(Kind::kModule, keyword, Expression());
  Node names = Make(Kind::kTuple, keyword);
  Expect("import");
  do {
    if (Peek().text.starts_with('_')) Fail("a name that begins with _ cannot be imported");
    module.children.push_back(Make(Kind::kAttribute, Peek().text));
    if (Peek(1).text == "as") {
      Name();
      Take();
    }
    names.children.push_back(TargetName());
  } while (!ContextClause(module) && Accept(","));
  return Make(Kind::kSet, keyword, std::move(names), std::move(module));
}

bool Parser::ContextClause(Node& node) {
  if (!At("with") && !At("without")) return false;
  node.with_context = Take() == "with";
  Expect("context");
  return true;
}

Node Parser::Target() {
  Node targets = Make(Kind::kTuple, Peek().text);
  bool is_tuple = false;
  do {
    if (is_tuple && At(")")) break;
    const bool nested = Accept("(");
    targets.children.push_back(nested ? Target() : TargetName());
    if (nested) Expect(")");
    is_tuple |= At(",");
  } while (Accept(","));
  return is_tuple ? std::move(targets) : std::move(targets.children[0]);
}

Node Parser::TargetName() {
  if (IsAmong(Peek().text, {"true", "false", "none", "True", "False", "None"}) ||
      (At("loop") && open_loops_ > 0)) {
    Fail(Peek().text, " cannot be set");
  }
  const std::string_view name = Name();
  source_.bound.insert(name);
  return Make(Kind::kName, name);
}

bool Parser::RestOfTag(absl::FunctionRef<void()> parse) {
  try {
    parse();
    if (Peek().kind != Token::Kind::kEnd) Fail("expected the end of the tag");
    return !piece_.broken;
  } catch (const Failure& failure) {
    if (!piece_.broken) Report(Peek().text, failure.message);
    return false;
  }
}

std::string_view Parser::Take() {
  const std::string_view text = Peek().text;
  ++next_;
  return text;
}

bool Parser::Accept(std::string_view text) {
  if (!At(text)) return false;
  ++next_;
  return true;
}

void Parser::Expect(std::string_view text) {
  if (!Accept(text)) Fail("expected \"", text, "\"");
}

std::string_view Parser::Name() {
  if (Peek().kind != Token::Kind::kName) Fail("expected a name");
  return Take();
}

void Parser::Report(std::string_view at, std::string message) {
  const char* const start = at.data();
  source_.problems.push_back({start, std::move(message)});
}

}  // namespace jinja
