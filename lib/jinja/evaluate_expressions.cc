// Evaluates expressions, and keeps the variables that they read.

#include <algorithm>

#include "absl/strings/ascii.h"
#include "lib/jinja/evaluator.h"
#include "lib/jinja/operators.h"

namespace jinja {

Value Evaluator::Evaluate(const Node& expression) {
  runtime_.site = &expression;
  const Runtime::Descent descent(runtime_);
  const std::vector<Node>& children = expression.children;
  // Evaluating a child moves the site, so this puts it back for what is then done with the child.
  const auto child = [&](size_t i) {
    const Value value = children[i].kind == Kind::kAbsent ? Value() : Evaluate(children[i]);
    runtime_.site = &expression;
    return value;
  };
  switch (expression.kind) {
    case Kind::kLiteral:
      return expression.literal;
    case Kind::kName: {
      const Value value = Variable(expression.text);
      if (IsMissing(value)) RefuseUnspacedArithmetic(value.failure());
      return value;
    }
    case Kind::kList:
    case Kind::kTuple:
    case Kind::kDict:
      return Display(expression);
    case Kind::kAttribute:
    case Kind::kItem:
      return Member(expression);
    case Kind::kSlice: {
      const std::array parts = {child(0), child(1), child(2), child(3)};
      return Slice(runtime_, parts[0], parts[1], parts[2], parts[3]);
    }
    case Kind::kNot:
      return !Test(children[0]);
    case Kind::kSign:
      return expression.text == "-" ? Negate(child(0)) : Negate(Negate(child(0)));
    case Kind::kAnd:
    case Kind::kOr: {
      const Value left = child(0);
      return IsTrue(left) == (expression.kind == Kind::kOr) ? left : child(1);
    }
    case Kind::kBinary: {
      const Value left = child(0);
      return Calculate(runtime_, expression.op, left, child(1));
    }
    case Kind::kComparison:
      return Compare(expression);
    case Kind::kConditional:
      if (Test(children[1])) return child(0);
      if (children[2].kind != Kind::kAbsent) return child(2);
      return runtime_.Defer({Failure::Kind::kBlank, "this if needs an else", &expression});
    case Kind::kFilter:
      return Invoke(runtime_, *expression.function, ArgumentsOf(expression), /*piped=*/true);
    case Kind::kCall:
      return CallByName(expression);
    case Kind::kMethod:
      return CallMethod(expression);
    case Kind::kCapture:
      return Capture(NewScope(scope_), children[0]);
    case Kind::kMacro:
      return Value(macros_.emplace_back(Macro{&expression, scope_}));
    default:
      return Module(expression);
  }
}

bool Evaluator::Test(const Node& condition) { return IsTrue(Evaluate(condition)); }

// A list, tuple or map that is written out.
Value Evaluator::Display(const Node& display) {
  std::vector<Value> items;
  items.reserve(display.children.size());
  for (const Node& item : display.children) items.push_back(Evaluate(item));
  runtime_.site = &display;
  if (display.kind == Kind::kList) return runtime_.MakeList(std::move(items));
  if (display.kind == Kind::kTuple) return runtime_.MakeTuple(std::move(items));
  const Value map = runtime_.MakeDict();
  for (size_t i = 0; i < items.size(); i += 2) map.dict().Set(items[i], items[i + 1]);
  return map;
}

Value Evaluator::Member(const Node& member) {
  const Node& owner_node = member.children[0];
  const Value owner = Evaluate(owner_node);
  const Value key = member.kind == Kind::kItem ? Evaluate(member.children[1]) : Value();
  runtime_.site = &member;
  if (IsMissing(owner) && owner.failure().site == &owner_node && owner.failure().message.empty()) {
    // The error is to name the whole path, and not only as far as it led.
    Failure longer = owner.failure();
    longer.site = &member;
    return runtime_.Defer(std::move(longer));
  }
  if (member.kind == Kind::kItem) return Item(runtime_, owner, key);
  const Value value = Attribute(runtime_, owner, member.text);
  if (IsMissing(value)) RefuseUnspacedArithmetic(value.failure());
  return value;
}

// In the plain dialect `n-1` is one name, and `default` would hide that it is undefined.
void Evaluator::RefuseUnspacedArithmetic(const Failure& missing) {
  const size_t sign = missing.key.find_first_of("-/");
  if (!runtime_.settings.plain() || missing.key.data() != runtime_.site->text.data() ||
      sign == std::string_view::npos) {
    return;
  }
  const std::string_view left = missing.key.substr(0, sign);
  const std::string_view right = missing.key.substr(missing.key.find_last_of("-/") + 1);
  const bool is_variable = runtime_.site->kind == Kind::kName;
  const Value operand = is_variable ? Variable(left) : Attribute(runtime_, missing.owner, left);
  const bool has_operands =
      operand.is_number() &&
      (std::ranges::all_of(right, absl::ascii_isdigit) || !Variable(right).is_undefined());
  if (has_operands) runtime_.Ambiguous(Short(missing.key), "put spaces around - and /");
}

Value Evaluator::Compare(const Node& chain) {
  Value left = Evaluate(chain.children[0]);
  for (const Node& operand : std::span(chain.children).subspan(1)) {
    const Value right = Evaluate(operand.children[0]);
    runtime_.site = &operand;
    if (!Holds(runtime_, operand.op, left, right)) return false;
    left = right;
  }
  return true;
}

Arguments Evaluator::ArgumentsOf(const Node& call) {
  const bool catches = call.function != nullptr && call.function->has(Function::kCatchesFailures);
  const auto evaluate = [&](const Node& argument) {
    if (!catches) return Evaluate(argument);
    try {
      return Evaluate(argument);
    } catch (Failure& failure) {
      return runtime_.Recover(std::move(failure));
    }
  };
  Arguments arguments;
  for (const Node& argument : call.children) {
    if (argument.kind == Kind::kKeyword) {
      arguments.keywords.emplace_back(argument.text, evaluate(argument.children[0]));
    } else {
      arguments.positional.push_back(evaluate(argument));
    }
  }
  runtime_.site = &call;
  return arguments;
}

Value Evaluator::CallByName(const Node& call) {
  const Arguments arguments = ArgumentsOf(call);
  if (call.function != nullptr) return Invoke(runtime_, *call.function, arguments, /*piped=*/false);
  // In the plain dialect, a variable hides a function only if it is a macro.
  const Settings& settings = runtime_.settings;
  for (const Scope* scope = scope_; scope != nullptr; scope = scope->parent) {
    runtime_.Charge(call.text.size());
    const auto found = scope->names.find(call.text);
    if (found == scope->names.end() || !found->second) continue;
    if (found->second->is(Type::kMacro) || !settings.plain()) {
      return CallMacro(*found->second, arguments);
    }
  }
  const Function* function = FindFunction(settings, Role::kGlobal, call.text, arguments.shape());
  if (function == nullptr) Fail(Short(call.text), " is not a macro or function here");
  return CheckAndInvoke(runtime_, *function, arguments);
}

Value Evaluator::CallMethod(const Node& call) {
  Arguments arguments = ArgumentsOf(call);
  const Value owner = arguments.positional[0];
  if (owner.is_undefined()) {
    // Changing a list that does not exist is an error, even where the result is thrown away.
    const auto changes = [&](Type type) {
      const Function* method = FindMethod(type, call.text);
      return method != nullptr && method->has(Function::kChanges);
    };
    return IsBlank(owner) || changes(Type::kList) || changes(Type::kDict) ? Defined(owner) : owner;
  }
  if (owner.is(Type::kLoop)) return owner.loop().CallMethod(call.text, arguments);
  if (owner.is(Type::kNamespace)) {
    arguments.positional.erase(arguments.positional.begin());
    return CallMacro(Attribute(runtime_, owner, call.text), arguments);
  }
  const Function* method = FindMethod(owner.type(), call.text);
  if (method == nullptr) Throw(Failure::Kind::kRefused, UnknownMethod(owner.type(), call.text));
  return CheckAndInvoke(runtime_, *method, arguments);
}

Value Evaluator::CallMacro(Value callee, const Arguments& arguments) {
  if (!callee.is(Type::kMacro)) Mistyped("a macro", callee);
  const Node* const call = runtime_.site;
  const Node& macro = *callee.macro().definition;
  const std::span parameters = std::span(macro.children).first(macro.children.size() - 1);
  runtime_.ChargeSteps(parameters.size() * (1 + arguments.keywords.size()));
  Scope& scope = NewScope(callee.macro().scope);
  const auto pass = [&](std::string_view name, Value value) {
    NotePassedThroughCall(value);
    runtime_.Charge(name.size());
    if (!scope.names.try_emplace(name, value).second) Fail(Short(name), " is given twice");
  };

  if (arguments.positional.size() > parameters.size()) {
    Fail(Short(macro.text), " is given too many arguments");
  }
  for (size_t i = 0; const Value value : arguments.positional) pass(parameters[i++].text, value);
  for (const auto& [name, value] : arguments.keywords) {
    const bool takes_it = std::ranges::count(parameters, name, &Node::text) > 0 ||
                          (name == "caller" && macro.uses_implicit_name);
    if (!takes_it) Fail(Short(macro.text), " has no parameter ", Short(name));
    pass(name, value);
  }
  if (macro.uses_implicit_name) scope.names.try_emplace("caller");
  for (const Node& parameter : parameters) {
    runtime_.Charge(parameter.text.size());
    scope.names.try_emplace(parameter.text);
  }
  // A default can use the other parameters.
  const Switch inside(scope_, &scope);
  for (const Node& parameter : parameters) {
    if (scope.names[parameter.text]) continue;
    const Node& written = parameter.children[0];
    const Value fallback =
        written.kind != Kind::kAbsent
            ? Evaluate(written)
            : runtime_.Missing(absl::StrCat(Short(macro.text), " needs ", Short(parameter.text)));
    NoteNamed(fallback);
    scope.names[parameter.text] = fallback;
  }

  const Value result = Capture(scope, macro.children.back());
  NotePassedThroughCall(result);
  runtime_.site = call;
  return result;
}

namespace {

// Ansible defines these for every template, so taking them for undefined would be a misreading.
constexpr std::string_view kAnsibleNames[] = {"cycler",
                                              "dict",
                                              "joiner",
                                              "lipsum",
                                              "lookup",
                                              "namespace",
                                              "now",
                                              "omit",
                                              "q",
                                              "query",
                                              "range",
                                              "self",
                                              "undef",
                                              "template_destpath",
                                              "template_fullpath",
                                              "template_host",
                                              "template_mtime",
                                              "template_path",
                                              "template_run_date",
                                              "template_uid"};

}  // namespace

Scope& Evaluator::NewScope(Scope* parent, Scope::Kind kind) {
  runtime_.ChargeSteps(4);
  return scopes_.emplace_back(Scope{.parent = parent,
                                    .kind = kind,
                                    .sees_variables = parent != nullptr && parent->sees_variables});
}

// The variables that are set now. Later changes to them do not reach it.
Scope& Evaluator::Snapshot() {
  Scope& snapshot = NewScope(nullptr);
  snapshot.sees_variables = scope_->sees_variables;
  for (const Scope* scope = scope_; scope != nullptr; scope = scope->parent) {
    runtime_.ChargeSteps(2 * scope->names.size());
    for (const auto& [name, value] : scope->names) {
      if (value) snapshot.names.try_emplace(name, value);
    }
  }
  return snapshot;
}

// The scope that `set` writes to.
Scope& Evaluator::HomeOf(std::string_view name) {
  Scope* scope = scope_;
  while (runtime_.settings.plain() && scope->kind == Scope::Kind::kLoop &&
         !scope->names.contains(name)) {
    runtime_.Charge(name.size());
    scope = scope->parent;
  }
  return *scope;
}

void Evaluator::Assign(const Node& target, Value value, Scope* scope) {
  runtime_.Charge(sizeof(Value) + target.text.size());
  if (target.kind == Kind::kTuple) {
    const std::vector<Value> items = Iterate(runtime_, value);
    if (items.size() != target.children.size()) {
      Fail("expected ", target.children.size(), " items to unpack, but found ",
           items.size() < target.children.size() ? "fewer" : "more",
           runtime_.site->kind == Kind::kFor ? "; loop over a map with .items()" : "");
    }
    for (size_t i = 0; i < items.size(); ++i) Assign(target.children[i], items[i], scope);
    return;
  }
  NoteNamed(value);
  if (target.kind == Kind::kName) {
    (scope != nullptr ? *scope : HomeOf(target.text)).names[target.text] = value;
    return;
  }
  const Value owner = Evaluate(target.children[0]);
  if (!owner.is(Type::kNamespace)) Mistyped("a namespace", owner);
  owner.dict().Set(Value::View(target.text), value);
}

Value Evaluator::Variable(std::string_view name) {
  const auto missing = [&] {
    return runtime_.Defer({.kind = Failure::Kind::kMissing,
                           .key = name,
                           .is_out_of_context = !scope_->sees_variables});
  };
  // A partial is compiled on its own, so it knows only the names that have values.
  bool from_partial = false;
  for (const Scope* scope = scope_; scope != nullptr; scope = scope->parent) {
    runtime_.Charge(name.size());
    if (const auto found = scope->names.find(name); found != scope->names.end()) {
      if (found->second) return *found->second;
      if (!from_partial) return missing();
    }
    from_partial |= scope->kind == Scope::Kind::kIncluded;
  }
  for (const nlohmann::json* variables :
       variables_.first(scope_->sees_variables ? variables_.size() : 0)) {
    if (const auto found = variables->find(name); found != variables->end()) {
      return runtime_.Import(*found);
    }
  }
  if (runtime_.settings.plain()) return missing();
  if (name == "ansible_managed" && scope_->sees_variables) return Value::View("Ansible managed");
  if (std::ranges::count(kAnsibleNames, name) > 0) Unsupported("Ansible's variable ", name);
  return missing();
}

}  // namespace jinja
