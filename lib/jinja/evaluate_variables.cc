#include <algorithm>

#include "lib/jinja/evaluator.h"
#include "lib/jinja/operators.h"

namespace jinja {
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
  return scopes_.emplace_back(Scope{.parent = parent, .kind = kind});
}

// The variables that are set now. Later changes to them do not reach it.
Scope& Evaluator::Snapshot() {
  Scope& snapshot = NewScope(nullptr);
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
    return runtime_.Defer({.kind = Failure::Kind::kMissing, .key = name});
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
  for (const nlohmann::json* variables : variables_) {
    if (const auto found = variables->find(name); found != variables->end()) {
      return runtime_.Import(*found);
    }
  }
  if (runtime_.settings.plain()) return missing();
  if (name == "ansible_managed") return Value::View("Ansible managed");
  if (std::ranges::count(kAnsibleNames, name) > 0) Unsupported("Ansible's variable ", name);
  return missing();
}

}  // namespace jinja
