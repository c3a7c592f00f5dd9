#include <algorithm>

#include "lib/jinja/function.h"
#include "lib/jinja/parser.h"

namespace jinja {
namespace {

struct Infix {
  std::string_view symbol;
  Operator op;
  int precedence;
};

// Comparisons have precedence 0. They chain, where the others nest.
constexpr Infix kInfixes[] = {
    {"==", Operator::kEqual, 0},       {"!=", Operator::kNotEqual, 0},
    {"<", Operator::kLess, 0},         {"<=", Operator::kLessOrEqual, 0},
    {">", Operator::kGreater, 0},      {">=", Operator::kGreaterOrEqual, 0},
    {"in", Operator::kIn, 0},          {"not", Operator::kNotIn, 0},
    {"+", Operator::kAdd, 1},          {"-", Operator::kSubtract, 1},
    {"~", Operator::kConcatenate, 2},  {"*", Operator::kMultiply, 3},
    {"/", Operator::kDivide, 3},       {"%", Operator::kModulo, 3},
    {"//", Operator::kFloorDivide, 3}, {"**", Operator::kPower, 4},
    {"^", Operator::kPower, 4},
};

const Infix* InfixOf(const Token& token) {
  const Infix* found = std::ranges::find(kInfixes, token.text, &Infix::symbol);
  return found == std::end(kInfixes) ? nullptr : found;
}

Node Literal(std::string_view text, Value value) {
  return {.kind = Node::Kind::kLiteral, .text = text, .literal = value};
}

Shape ShapeOf(const Node& call) {
  Shape shape;
  for (const Node& argument : call.children) {
    if (argument.kind == Node::Kind::kKeyword) {
      shape.keywords.push_back(argument.text);
    } else {
      ++shape.positional;
    }
  }
  return shape;
}

}  // namespace

// One expression, or several with commas, which are a tuple.
Node Parser::Expressions(bool with_conditional) {
  const std::string_view start = Peek().text;
  Node first = with_conditional ? Expression() : Or();
  if (!At(",")) return first;
  Node tuple = Make(Kind::kTuple, start, std::move(first));
  while (Accept(",") && !At(")") && Peek().kind != Token::Kind::kEnd) {
    tuple.children.push_back(with_conditional ? Expression() : Or());
  }
  return tuple;
}

Node Parser::Expression() {
  Node node = Or();
  while (At("if")) {
    const std::string_view keyword = Take();
    Node condition = Or();
    Node other = Accept("else") ? Expression() : Node();
    node =
        Make(Kind::kConditional, keyword, std::move(node), std::move(condition), std::move(other));
  }
  return node;
}

Node Parser::Or() {
  Node node = And();
  while (At("or")) {
    const std::string_view keyword = Take();
    node = Make(Kind::kOr, keyword, std::move(node), And());
  }
  return node;
}

Node Parser::And() {
  Node node = Not();
  while (At("and")) {
    const std::string_view keyword = Take();
    node = Make(Kind::kAnd, keyword, std::move(node), Not());
  }
  return node;
}

Node Parser::Not() {
  if (!At("not")) return Comparison();
  const std::string_view keyword = Take();
  return Make(Kind::kNot, keyword, Not());
}

Node Parser::Comparison() {
  Node first = Binary(1);
  if (InfixOf(Peek()) == nullptr) return first;
  Node chain = Make(Kind::kComparison, Peek().text, std::move(first));
  while (const Infix* infix = InfixOf(Peek())) {
    const std::string_view symbol = Take();
    if (infix->op == Operator::kNotIn) Expect("in");
    Node& operand = chain.children.emplace_back(Make(Kind::kOperand, symbol, Binary(1)));
    operand.op = infix->op;
    const bool takes_a_boolean = infix->op == Operator::kEqual ||
                                 infix->op == Operator::kNotEqual || infix->op == Operator::kIn ||
                                 infix->op == Operator::kNotIn;
    if (chain.children.size() > 2 && takes_a_boolean && settings_.plain()) {
      Report(symbol, AmbiguityMessage(settings_, "comparing the result of a comparison",
                                      "put the first one in parentheses"));
    }
  }
  return chain;
}

Node Parser::Binary(int least_precedence) {
  Node node = Filtered();
  for (const Infix* infix; (infix = InfixOf(Peek())) && infix->precedence >= least_precedence;) {
    // In Jinja2 even ** groups from the left.
    const bool groups_right = At("^");
    if (groups_right && !settings_.plain()) Fail("write ** in place of ^");
    const std::string_view symbol = Take();
    node = Make(Kind::kBinary, symbol, std::move(node),
                Binary(infix->precedence + (groups_right ? 0 : 1)));
    node.op = infix->op;
  }
  return node;
}

Node Parser::Filtered() {
  Node node = Filters(Signed());
  while (Accept("is")) node = Filters(Test(std::move(node)));
  return node;
}

Node Parser::Signed() {
  if (!At("-") && !At("+")) return Postfix(Primary());
  const std::string_view sign = Take();
  return Make(Kind::kSign, sign, Signed());
}

Node Parser::Postfix(Node owner) {
  while (true) {
    if (At("[")) {
      const std::string_view bracket = Take();
      owner = Subscript(std::move(owner), bracket);
    } else if (At("(")) {
      Unsupported("a call of anything but a name or a method");
    } else if (!Accept(".")) {
      return owner;
    } else if (const Token index = Peek(); index.literal.is(Type::kInt)) {
      owner = Make(Kind::kItem, Take(), std::move(owner), Literal(index.text, index.literal));
    } else {
      const bool of_loop = owner.kind == Kind::kName && owner.text == "loop" && open_loops_ > 0;
      if (of_loop && At("index") && settings_.plain()) {
        Report(owner.text, AmbiguityMessage(settings_, "loop.index", kInPlaceOfLoopIndex));
      }
      owner = Make(Kind::kAttribute, Name(), std::move(owner));
      if (!At("(")) continue;
      owner.kind = Kind::kMethod;
      Arguments(owner);
    }
  }
}

Node Parser::Subscript(Node owner, std::string_view bracket) {
  const auto bound = [&] { return At(":") || At("]") ? Node() : Expression(); };
  Node node = Make(Kind::kItem, bracket, std::move(owner), At(":") ? Node() : Expression());
  if (Accept(":")) {
    node.kind = Kind::kSlice;
    node.children.push_back(bound());
    node.children.push_back(Accept(":") ? bound() : Node());
  }
  Expect("]");
  return node;
}

Node Parser::Primary() {
  const Token token = Peek();
  const std::string_view text = token.text;
  if (token.kind == Token::Kind::kLiteral) {
    Take();
    if (!token.literal.is_string() || !Peek().literal.is_string()) {
      return Literal(text, token.literal);
    }
    std::string& joined = source_.strings.emplace_back(token.literal.string());
    for (; Peek().literal.is_string(); Take()) joined += Peek().literal.string();
    return Literal(text, Value::View(joined));
  }
  if (token.kind == Token::Kind::kName) {
    Take();
    if (text == "true" || text == "True") return Literal(text, true);
    if (text == "false" || text == "False") return Literal(text, false);
    if (text == "none" || text == "None" || (text == "null" && settings_.plain())) {
      return Literal(text, {});
    }
    if (text == "not" && settings_.plain()) return Make(Kind::kNot, text, Filtered());
    if (text == "loop") ++loop_mentions_;
    if (text == "caller") ++caller_mentions_;
    if (open_macros_ > 0 && (text == "varargs" || text == "kwargs")) {
      Report(text, absl::StrCat(text, " is not supported"));
    }
    return At("(") ? Call(text) : Make(Kind::kName, text);
  }
  if (Accept("(")) {
    Node inner = At(")") ? Make(Kind::kTuple, text) : Expressions();
    Expect(")");
    return inner;
  }
  Node node = Make(At("[") ? Kind::kList : Kind::kDict, text);
  if (Accept("[")) {
    Items("]", [&] { node.children.push_back(Expression()); });
  } else if (Accept("{")) {
    Items("}", [&] {
      node.children.push_back(Expression());
      Expect(":");
      node.children.push_back(Expression());
    });
  } else if (At(".")) {
    Fail("write a variable without a leading dot");
  } else {
    Fail(At("|") ? "| needs a value before it" : "an expression is missing");
  }
  return node;
}

Node Parser::Filters(Node subject) {
  while (Accept("|")) subject = Filter(std::move(subject));
  return subject;
}

Node Parser::Filter(Node subject) {
  Node node = Make(Kind::kFilter, Peek().text, std::move(subject));
  const std::string name = DottedName();
  if (At("(")) Arguments(node);
  Resolve(node, Role::kFilter, name);
  return node;
}

Node Parser::Test(Node subject) {
  const bool negated = Accept("not");
  Node node = Make(Kind::kFilter, Peek().text, std::move(subject));
  const std::string name = DottedName();
  const bool has_bare_argument =
      Peek().kind == Token::Kind::kLiteral || At("[") || At("{") ||
      (Peek().kind == Token::Kind::kName && !At("else") && !At("or") && !At("and"));
  if (At("(")) {
    Arguments(node);
  } else if (At("is")) {
    Fail("tests cannot be chained");
  } else if (has_bare_argument) {
    node.children.push_back(Postfix(Primary()));
  }
  Resolve(node, Role::kTest, name);
  const std::string_view text = node.text;
  return negated ? Make(Kind::kNot, text, std::move(node)) : std::move(node);
}

Node Parser::Call(std::string_view name) {
  Node node = Make(Kind::kCall, name);
  Arguments(node);
  // Any other name may turn out to be a macro's.
  const bool is_function = FindFunction(settings_, Role::kGlobal, name, ShapeOf(node)) != nullptr;
  if (is_function && !source_.bound.contains(name)) Resolve(node, Role::kGlobal, name);
  return node;
}

// Errors here leave the tag readable, so the parse goes on to find the next.
void Parser::Resolve(Node& call, Role role, std::string_view name) {
  const Shape shape = ShapeOf(call);
  call.function = FindFunction(settings_, role, name, shape);
  std::string problem = call.function == nullptr ? UnknownFunction(settings_, role, name)
                                                 : call.function->Misfit(shape);
  if (!problem.empty()) Report(call.text, std::move(problem));
}

void Parser::Arguments(Node& call) {
  Expect("(");
  std::set<std::string_view> keywords;
  Items(")", [&] {
    if (At("*") || At("**")) Unsupported("spreading arguments with * or **");
    if (Peek(1).text != "=") {
      if (!keywords.empty()) Fail("an argument without a name follows one that has one");
      return call.children.push_back(Expression());
    }
    if (!keywords.insert(Peek().text).second) Fail("an argument is given twice");
    const std::string_view name = Name();
    Take();
    call.children.push_back(Make(Kind::kKeyword, name, Expression()));
  });
}

// Items with commas between them, and perhaps one after the last, up to and including `close`.
void Parser::Items(std::string_view close, absl::FunctionRef<void()> item) {
  while (!At(close)) {
    item();
    if (!Accept(",")) break;
  }
  Expect(close);
}

// Such as ansible.builtin.bool.
std::string Parser::DottedName() {
  std::string name(Name());
  while (Accept(".")) absl::StrAppend(&name, ".", Name());
  return name;
}

}  // namespace jinja
