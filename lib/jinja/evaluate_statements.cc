// Runs statements and loops, and reports those that fail.

#include <algorithm>
#include <limits>

#include "lib/jinja/evaluator.h"
#include "lib/jinja/loop.h"
#include "lib/jinja/operators.h"
#include "lib/jinja/print.h"

namespace jinja {

Evaluator::Evaluator(const Template& program, std::span<const nlohmann::json* const> variables,
                     int64_t& budget, KeyOrder order)
    : program_(program),
      variables_(variables),
      runtime_(*program.settings_, budget),
      found_(program.main_->paths + 1) {
  runtime_.key_order = order;
  runtime_.variable = [this](std::string_view name) { return Variable(name); };
}

std::string Evaluator::Render() {
  const Source& source = *program_.main_;
  Output output;
  output.Grow(std::min<size_t>(source.text.size(), 16 << 10));
  const Switch writing(output_, &output);
  runtime_.site = &source.root;
  try {
    Scope& scope = NewScope(nullptr);
    scope.sees_variables = true;
    RunIn(scope, source.root);
  } catch (const Failure& limit) {
    // Going on after errors costs work too, so then the limit would only mislead.
    if (problems_.empty()) Report(limit);
  }
  // Ansible cannot write a result that is nothing else.
  if (output.writes == 1 && IsBlank(output.first) && problems_.empty() &&
      !runtime_.settings.plain()) {
    Report(output.first.failure());
  }
  std::string text = output.Take();
  // Ansible restores line ends only to a result that is a string.
  if (output.writes > 1 || output.first.is_string()) {
    const size_t has = text.size() - (text.find_last_not_of('\n') + 1);
    if (has < source.final_newlines) text.append(source.final_newlines - has, '\n');
  }
  if (text.size() > kMaxBytes) Report({.message = "the output is larger than 1 MiB"});
  return text;
}

void Evaluator::RunBlock(const Node& block) {
  for (const Node& statement : block.children) {
    // Half of a template's statements are text, and need none of Run()'s work.
    if (statement.kind == Kind::kText) {
      runtime_.site = &statement;
      runtime_.Charge(statement.text.size());
      runtime_.ChargeSteps(1);
      if (output_->writes == 0) output_->first = Value::View(statement.text);
      output_->Append(statement.text);
      continue;
    }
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
  for (const std::string_view name : block.unset) scope.Declare(runtime_, name);
  RunBlock(block);
}

void Evaluator::Run(const Node& statement) {
  runtime_.site = &statement;
  const Runtime::Descent descent(runtime_);
  const std::vector<Node>& children = statement.children;
  switch (statement.kind) {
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
  if (output_->is_captured && value.is_undefined() && !IsBlank(value)) {
    if (output_->undefined.size() < kMaxErrors) output_->undefined.push_back(value);
    return;
  }
  if (output_->writes == 0) output_->first = value;
  if (value.is(Type::kInt)) return output_->Append(absl::AlphaNum(value.integer()).Piece());
  output_->Append(value.is_string() ? value.string() : ToOutput(runtime_, value));
}

void Evaluator::Output::Grow(size_t more) {
  if (size + more > kMaxBytes) PassLimit("the output is larger than 1 MiB");
  buffer.resize(std::min(size + std::max(size, more), kMaxBytes));
}

std::string Evaluator::Output::Take() {
  buffer.resize(size);
  if (buffer.capacity() > 2 * size) buffer.shrink_to_fit();
  return std::move(buffer);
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
    scope.names.resize(0);
    runtime_.site = &statement;
    Assign(target, *item, &scope);
    // As in Jinja2, a partial sees `loop` only if the loop's own text names it.
    if (statement.uses_implicit_name) scope.Declare(runtime_, "loop") = Value(loop);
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
  // Jinja2 would write it past the macro or block, and not into it.
  if (!include.with_context && output_->is_captured) {
    Unsupported("include without context in a macro or block");
  }
  RunIn(NewScope(include.with_context ? scope_ : nullptr, Scope::Kind::kIncluded), partial->root);
}

// What `block` writes, as a value.
Value Evaluator::Capture(Scope& scope, const Node& block) {
  Output output{.is_captured = true};
  const Switch writing(output_, &output);
  const size_t failures = failures_;
  RunIn(scope, block);
  if (failures_ > failures) {
    return runtime_.Defer({.kind = Failure::Kind::kReported, .others = output.undefined});
  }
  if (!output.undefined.empty()) {
    Failure first = output.undefined[0].failure();
    first.others.insert(first.others.end(), output.undefined.begin() + 1, output.undefined.end());
    first.others.resize(std::min(first.others.size(), kMaxErrors));
    return runtime_.Defer(std::move(first));
  }
  const Value text = runtime_.Keep(output.Take());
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

std::optional<Value> Loop::Next() {
  return Has(position_) ? std::optional(accepted_[position_++]) : std::nullopt;
}

bool Loop::Has(size_t index) {
  while (index >= accepted_.size() && seen_ < items_.size()) {
    runtime_.ChargeSteps(1);
    const Value item = items_[seen_++];
    if (!accepts_ || accepts_(item)) accepted_.push_back(item);
  }
  return index < accepted_.size();
}

size_t Loop::Length() {
  Has(std::numeric_limits<size_t>::max());
  return accepted_.size();
}

std::optional<Value> Loop::Attribute(std::string_view name) {
  if (runtime_.settings.plain()) {
    if (const std::optional<Value> value = PlainAttribute(name)) return value;
  }
  if (name == "index") return position_;
  if (name == "index0") return position_ - 1;
  if (name == "first") return position_ == 1;
  if (name == "last") return !Has(position_);
  if (name == "length") return Length();
  if (name == "revindex") return Length() - position_ + 1;
  if (name == "revindex0") return Length() - position_;
  if (name == "depth") return 1;
  if (name == "depth0") return 0;
  if (name == "previtem" && position_ > 1) return accepted_[position_ - 2];
  if (name == "nextitem" && Has(position_)) return accepted_[position_];
  return std::nullopt;
}

std::optional<Value> Loop::PlainAttribute(std::string_view name) {
  if (name == "index") runtime_.Ambiguous("loop.index", kInPlaceOfLoopIndex);
  if (name == "index1") return position_;
  if (name == "is_first") return Attribute("first");
  if (name == "is_last") return Attribute("last");
  if (name != "parent" || !parent_.is(Type::kLoop)) return std::nullopt;

  // Jinja2 has no loop.parent, so its index cannot be mistaken, and counts from 0.
  const Runtime::Descent descent(runtime_);
  const Value state = runtime_.MakeDict();
  Loop& outer = parent_.loop();
  state.dict().Set(Value::View("index"), outer.position_ - 1);
  for (const std::string_view key : {"index0", "index1", "is_first", "is_last", "parent"}) {
    if (const std::optional<Value> value = outer.Attribute(key)) {
      state.dict().Set(Value::View(key), *value);
    }
  }
  return state;
}

Value Loop::CallMethod(std::string_view name, const Arguments& arguments) {
  if (name != "cycle" && name != "changed") Fail(UnknownMethod(Type::kLoop, name));
  const std::vector<Value> values(arguments.positional.begin() + 1, arguments.positional.end());
  if (values.empty() || !arguments.keywords.empty()) Fail(name, " needs values, without names");
  for (const Value value : values) {
    if (value.is_undefined()) return value;
    NotePassedThroughCall(value);
  }
  if (name == "cycle") return values[(position_ - 1) % values.size()];
  const std::optional<Value> last = std::exchange(last_changed_, runtime_.MakeTuple(values));
  return !last || !Equal(runtime_, *last, *last_changed_);
}

namespace {

// Such as `a.b["c"][...]`, or less if `node` does not begin with a name.
std::string PathOf(const Node& node) {
  using Kind = Node::Kind;
  if (node.kind == Kind::kName) return std::string(Short(node.text));
  if (node.kind != Kind::kAttribute && node.kind != Kind::kItem && node.kind != Kind::kMethod) {
    return "";
  }
  const std::string owner = node.children.empty() ? "" : PathOf(node.children[0]);
  if (node.kind != Kind::kItem)
    return absl::StrCat(owner, owner.empty() ? "" : ".", Short(node.text));
  const Node& key = node.children[1];
  const bool is_literal = key.kind == Kind::kLiteral || key.kind == Kind::kName;
  return absl::StrCat(owner, "[", is_literal ? Short(key.text) : "...", "]");
}

}  // namespace

void Evaluator::Report(const Failure& failure) {
  ++failures_;
  AddProblem(failure);
  for (const Value other : failure.others) AddProblem(other.failure());
}

void Evaluator::AddProblem(const Failure& failure) {
  if (failure.kind == Failure::Kind::kReported) return;
  const Node& site = failure.site != nullptr ? *failure.site : *runtime_.site;
  const Node* start = &site;
  while ((start->kind == Kind::kAttribute || start->kind == Kind::kItem) &&
         !start->children.empty()) {
    start = &start->children[0];
  }
  const char* const at = start->text.data();
  if (std::ranges::count(problems_, at, &Problem::at) > 0) return;
  problems_.push_back(
      {at, failure.message.empty() ? DescribeMissing(failure, site) : failure.message});
}

// So that the use of a variable that it would have set is not taken for another error.
void Evaluator::SpoilWhatItSets(const Node& statement) {
  runtime_.ChargeSteps(1);
  if (statement.kind == Kind::kIf || statement.kind == Kind::kBlock) {
    for (const Node& child : statement.children) SpoilWhatItSets(child);
  } else if (statement.kind == Kind::kSet && statement.children[0].kind != Kind::kAttribute) {
    Walk(statement.children[0], [&](const Node& target) {
      if (target.kind == Kind::kName) Assign(target, runtime_.Defer({Failure::Kind::kReported}));
    });
  }
}

std::string Evaluator::DescribeMissing(const Failure& failure, const Node& site) const {
  // A computed key may come from a value, so only one that the template spells out is shown.
  const bool is_spelt_out = IsInTemplate(failure.key);
  std::string what = site.kind == Kind::kFilter || site.kind == Kind::kCall ? "" : PathOf(site);
  if (what.empty())
    what = is_spelt_out ? absl::StrCat("the key \"", Short(failure.key), "\"") : "the key";
  if (!is_spelt_out) return what + " is undefined";

  std::vector<std::string_view> known;
  if (failure.owner.is_dict() || failure.owner.is(Type::kNamespace)) {
    known = failure.owner.dict().Names([&](std::string_view key) { return IsInTemplate(key); });
  } else if (failure.owner.is(Type::kLoop)) {
    known = {"index", "index0", "first", "last", "length", "revindex", "revindex0"};
  } else if (failure.owner.is_none()) {
    const auto has_it = [&](const nlohmann::json* variables) {
      return variables->contains(failure.key);
    };
    if (failure.is_out_of_context && std::ranges::any_of(variables_, has_it)) {
      return what + " is undefined here; import or include the partial \"with context\"";
    }
    known.assign(program_.main_->bound.begin(), program_.main_->bound.end());
    for (const nlohmann::json* variables : variables_) {
      if (!variables->is_object()) continue;
      for (const auto& [name, value] : variables->get_ref<const nlohmann::json::object_t&>()) {
        known.push_back(name);
      }
    }
  }
  return absl::StrCat(what, " is undefined", Suggestion(failure.key, known));
}

bool Evaluator::IsInTemplate(std::string_view text) const {
  const char* const start = text.data();
  const auto holds = [&](const auto& partial) { return partial.second->Holds(start); };
  return !text.empty() &&
         (program_.main_->Holds(start) || std::ranges::any_of(program_.partials_, holds));
}

}  // namespace jinja
