#include "lib/jinja/evaluator.h"
#include "lib/jinja/operators.h"
#include "lib/jinja/print.h"

namespace jinja {

Evaluator::Evaluator(const Template& program, std::span<const nlohmann::json* const> variables,
                     int64_t& budget)
    : program_(program), variables_(variables), runtime_(*program.settings_, budget) {
  runtime_.variable = [this](std::string_view name) { return Variable(name); };
}

std::string Evaluator::Render() {
  const Source& source = *program_.main_;
  Output output;
  const Switch writing(output_, &output);
  runtime_.site = &source.root;
  try {
    RunIn(NewScope(nullptr), source.root);
  } catch (const Failure& limit) {
    // Going on after errors costs work too, so then the limit would only mislead.
    if (problems_.empty()) Report(limit);
  }
  // Ansible restores line ends only to a result that is a string.
  if (output.writes > 1 || output.first.is_string()) {
    const size_t has = output.text.size() - (output.text.find_last_not_of('\n') + 1);
    if (has < source.final_newlines) output.text.append(source.final_newlines - has, '\n');
  }
  if (output.text.size() > kMaxBytes) Report({.message = "the output is larger than 1 MiB"});
  return std::move(output.text);
}

void Evaluator::RunBlock(const Node& block) {
  for (const Node& statement : block.children) {
    try {
      Run(statement);
    } catch (const Failure& failure) {
      if (failure.kind == Failure::Kind::kLimit) throw;
      Report(failure);
      if (problems_.size() > kMaxErrors) Throw(Failure::Kind::kLimit, "too many errors");
      runtime_.ChargeSteps(kStepsToUnwind);
      SpoilWhatItSets(statement);
    }
  }
}

void Evaluator::RunIn(Scope& scope, const Node& block) {
  const Switch inside(scope_, &scope);
  runtime_.ChargeSteps(block.unset.size());
  for (const std::string_view name : block.unset) scope.names.try_emplace(name);
  RunBlock(block);
}

void Evaluator::Run(const Node& statement) {
  runtime_.site = &statement;
  const Runtime::Descent descent(runtime_);
  const std::vector<Node>& children = statement.children;
  switch (statement.kind) {
    case Kind::kText:
      runtime_.Charge(statement.text.size());
      return Write(Value::View(statement.text));
    case Kind::kPrint:
      return Write(Evaluate(children[0]));
    case Kind::kIf:
      for (size_t i = 0; i < children.size(); i += 2) {
        if (i + 1 == children.size()) return RunBlock(children[i]);
        if (Test(children[i])) return RunBlock(children[i + 1]);
      }
      return;
    case Kind::kFor:
      return For(statement);
    case Kind::kSet:
      return Assign(children[0], Evaluate(children[1]));
    case Kind::kWith:
      return With(statement);
    default:
      return Include(statement);
  }
}

void Evaluator::Write(Value value) {
  if (value.is_none()) return;
  const std::string_view text = ToOutput(runtime_, value);
  if (output_->text.size() + text.size() > kMaxBytes) {
    Throw(Failure::Kind::kLimit, "the output is larger than 1 MiB");
  }
  output_->text += text;
  if (output_->writes++ == 0) output_->first = value;
}

void Evaluator::For(const Node& statement) {
  const Node& target = statement.children[0];
  const Node& condition = statement.children[2];
  const Value items = ItemsOf(statement);
  std::function<bool(Value)> accepts;
  if (condition.kind != Kind::kAbsent) {
    accepts = [this, &target, &condition, &scope = NewScope(scope_)](Value item) {
      const Switch inside(scope_, &scope);
      Assign(target, item, &scope);
      return Test(condition);
    };
  }
  runtime_.Charge(sizeof(Loop));
  const Value parent = runtime_.settings.plain() ? Variable("loop") : Value();
  Loop& loop = loops_.emplace_back(runtime_, items.items(), std::move(accepts), parent);

  Scope& scope = NewScope(scope_, Scope::Kind::kLoop);
  bool ran = false;
  while (const std::optional<Value> item = loop.Next()) {
    ran = true;
    scope.names.clear();
    runtime_.site = &statement;
    Assign(target, *item, &scope);
    // As in Jinja2, a partial sees `loop` only if the loop's own text names it.
    if (statement.uses_implicit_name) scope.names["loop"] = Value(loop);
    RunIn(scope, statement.children[3]);
  }
  if (!ran) RunIn(scope, statement.children[4]);
}

// A list is not copied, so a loop visits what is appended on the way.
Value Evaluator::ItemsOf(const Node& loop) {
  const Value items = Evaluate(loop.children[1]);
  if (items.is_sequence()) return items;
  const bool takes_pairs =
      runtime_.settings.plain() && items.is_dict() && loop.children[0].children.size() == 2;
  if (!takes_pairs) return runtime_.MakeList(Iterate(runtime_, items));
  std::vector<Value> pairs;
  for (const auto& [key, value] : EntriesOf(runtime_, items.dict(), /*sorted=*/true)) {
    pairs.push_back(runtime_.MakeTuple({key, value}));
  }
  return runtime_.MakeList(std::move(pairs));
}

void Evaluator::With(const Node& with) {
  Scope& scope = NewScope(scope_);
  for (const Node& set : std::span(with.children).first(with.children.size() - 1)) {
    Assign(set.children[0], Evaluate(set.children[1]), &scope);
  }
  RunIn(scope, with.children.back());
}

void Evaluator::Include(const Node& include) {
  const Source* partial = FindPartial(include);
  if (partial == nullptr) return;
  RunIn(NewScope(include.with_context ? scope_ : nullptr, Scope::Kind::kIncluded), partial->root);
}

// What `block` writes, as a value.
Value Evaluator::Capture(Scope& scope, const Node& block) {
  Output output;
  const Switch writing(output_, &output);
  const size_t failures = failures_;
  RunIn(scope, block);
  if (failures_ > failures) return runtime_.Defer({.kind = Failure::Kind::kReported});
  const Value text = runtime_.Keep(std::move(output.text));
  return output.writes > 1 || runtime_.settings.plain() ? text : output.first;
}

// The names that a partial sets, or those of them that `from` asks for.
Value Evaluator::Module(const Node& module) {
  const Source& partial = *FindPartial(module);
  Value exports = module.with_context ? Value() : modules_[&partial];
  if (exports.is_none()) {
    Scope& scope = NewScope(module.with_context ? &Snapshot() : nullptr);
    Capture(scope, partial.root);
    exports = runtime_.MakeDict(Type::kNamespace);
    exports.dict().sharing = Sharing::kSettled;
    for (const auto& [name, value] : scope.names) {
      if (value && !name.starts_with('_')) exports.dict().Set(Value::View(name), *value);
    }
    if (!module.with_context) modules_[&partial] = exports;
  }
  if (module.children.size() == 1) return exports;
  std::vector<Value> taken;
  for (const Node& name : std::span(module.children).subspan(1)) {
    runtime_.site = &name;
    taken.push_back(Attribute(runtime_, exports, name.text));
  }
  return runtime_.MakeTuple(std::move(taken));
}

// Null only if the statement allows it to be missing.
const Source* Evaluator::FindPartial(const Node& statement) {
  const Value named = Evaluate(statement.children[0]);
  const bool has_choices = statement.kind == Kind::kInclude && named.is_sequence();
  std::string_view name;
  for (const Value choice : has_choices ? Iterate(runtime_, named) : std::vector{named}) {
    name = StringOf(choice);
    runtime_.Charge(name.size());
    const auto found = program_.partials_.find(PartialName(name));
    if (found != program_.partials_.end()) return found->second.get();
  }
  if (statement.ignore_missing) return nullptr;
  if (!IsInTemplate(name)) Fail("there is no partial of that name");
  Fail("there is no partial called \"", Short(name), "\"",
       Suggestion(name, {program_.partial_names_->begin(), program_.partial_names_->end()}));
}

}  // namespace jinja
