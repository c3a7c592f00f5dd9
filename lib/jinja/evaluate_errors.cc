#include <algorithm>

#include "lib/jinja/evaluator.h"

namespace jinja {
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
    known = failure.owner.dict().Names();
  } else if (failure.owner.is(Type::kLoop)) {
    known = {"index", "index0", "first", "last", "length", "revindex", "revindex0"};
  } else if (failure.owner.is_none()) {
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
  const auto holds = [&](const auto& partial) { return partial.second->Holds(text.data()); };
  return !text.empty() &&
         (program_.main_->Holds(text.data()) || std::ranges::any_of(program_.partials_, holds));
}

}  // namespace jinja
