#include <map>
#include <memory>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "services/naming/template.h"
#include "services/naming/template_functions.h"

namespace lockstep::naming {
namespace {

using Kind = Syntax::Kind;

constexpr int64_t kStepCost = 32;

// Owns what was computed, and only points at the context and at literals.
using Value = std::shared_ptr<const Json>;

Value Borrowed(const Json& json) { return {Value(), &json}; }
Value Owned(Json json) { return std::make_shared<const Json>(std::move(json)); }

int64_t Weight(const Json& value) {
  auto weight = kStepCost + static_cast<int64_t>(AsString(value).size());
  if (!value.is_structured()) return weight;
  for (auto item = value.begin(); item != value.end(); ++item) {
    weight += Weight(*item) + (value.is_object() ? static_cast<int64_t>(item.key().size()) : 0);
  }
  return weight;
}

// Null where the path leads nowhere.
Value Descend(Value value, absl::Span<const std::string> path) {
  for (const std::string& key : path) {
    size_t index = 0;
    if (value->is_array() && absl::SimpleAtoi(key, &index) && index < value->size()) {
      value = {value, &(*value)[index]};
    } else if (const auto member = value->find(key); member != value->end()) {
      value = {value, &*member};
    } else {
      return nullptr;
    }
  }
  return value;
}

// One run of one template. NOT_FOUND stands for an undefined value, which default() catches.
class Evaluator {
 public:
  Evaluator(const Json& context, int64_t& budget) : context_(context), budget_(budget) {}

  absl::Status Run(const Syntax& statement) {
    RETURN_IF_ERROR(Step(statement));
    if (statement.kind == Kind::kText) return Write(statement.text);
    if (statement.kind == Kind::kBlock) {
      for (const Syntax& child : statement.children) RETURN_IF_ERROR(Run(child));
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(const Value value, Evaluate(statement.children[0]));
    switch (statement.kind) {
      case Kind::kIf:
        return Run(statement.children[IsTruthy(*value) ? 1 : 2]);
      case Kind::kFor:
        return Loop(statement, value);
      case Kind::kSet:
        locals_[statement.names[0]] = value;
        return absl::OkStatus();
      default:
        return Write(ToText(*value));
    }
  }

  // Of the syntax that was last begun, and so of an error.
  size_t offset() const { return offset_; }
  std::string TakeOutput() { return std::move(output_); }

 private:
  absl::Status Step(const Syntax& syntax) {
    if (syntax.kind != Kind::kBlock) offset_ = syntax.offset;
    return Charge(kStepCost + static_cast<int64_t>(syntax.text.size()));
  }

  absl::Status Charge(int64_t cost) {
    budget_ -= cost;
    if (budget_ >= 0) return absl::OkStatus();
    return absl::ResourceExhaustedError("rendering takes too much work");
  }

  absl::Status Write(std::string_view text) {
    if (output_.size() + text.size() > kMaxOutputBytes) {
      return absl::ResourceExhaustedError("the output is larger than 1 MiB");
    }
    output_ += text;
    return absl::OkStatus();
  }

  absl::Status Loop(const Syntax& loop, const Value& items) {
    const bool pairs = loop.names.size() == 2;
    if (pairs ? !items->is_object() : !items->is_array()) {
      return absl::InvalidArgumentError(
          absl::StrCat(pairs ? "\"for key, value in\" needs a map" : "\"for item in\" needs a list",
                       ", but this has type ", items->type_name()));
    }
    std::map<std::string, Value> shadowed = {{"loop", locals_["loop"]}};
    for (const std::string& name : loop.names) shadowed[name] = locals_[name];
    size_t index = 0;
    for (auto item = items->begin(); item != items->end(); ++item, ++index) {
      Json state = {{"index", index},
                    {"index1", index + 1},
                    {"is_first", index == 0},
                    {"is_last", index + 1 == items->size()}};
      if (const Value& outer = shadowed["loop"]) state["parent"] = *outer;
      RETURN_IF_ERROR(Charge(Weight(state)));
      locals_["loop"] = Owned(std::move(state));
      if (pairs) locals_[loop.names[0]] = Owned(item.key());
      locals_[loop.names.back()] = {items, &*item};
      RETURN_IF_ERROR(Run(loop.children[1]));
    }
    for (auto& [name, value] : shadowed) locals_[name] = std::move(value);
    return absl::OkStatus();
  }

  Value Find(absl::Span<const std::string> path) const {
    const auto local = locals_.find(path[0]);
    if (local == locals_.end() || local->second == nullptr) {
      return Descend(Borrowed(context_), path);
    }
    return Descend(local->second, path.subspan(1));
  }

  static absl::StatusOr<Value> Defined(Value value, std::string_view what) {
    if (value != nullptr) return value;
    return absl::NotFoundError(absl::StrCat(Abbreviate(what, 100), " is undefined"));
  }

  absl::StatusOr<Value> Evaluate(const Syntax& expression) {
    RETURN_IF_ERROR(Step(expression));
    if (expression.kind == Kind::kLiteral) return Borrowed(expression.literal);
    if (expression.text.empty()) return absl::InvalidArgumentError("an expression is missing");
    if (expression.kind == Kind::kVariable) return Defined(Find(expression.names), expression.text);

    // These forms decide for themselves which of their arguments to evaluate.
    const std::string& name = expression.text;
    const std::vector<Syntax>& arguments = expression.children;
    if (name == "default") {
      absl::StatusOr<Value> value = Evaluate(arguments[0]);
      const bool absent = value.ok() ? (*value)->is_null() : absl::IsNotFound(value.status());
      return absent ? Evaluate(arguments[1]) : value;
    }
    if (name == "and" || name == "or") {
      ASSIGN_OR_RETURN(Value left, Evaluate(arguments[0]));
      return IsTruthy(*left) == (name == "or") ? left : Evaluate(arguments[1]);
    }
    if (name == "." && arguments[1].kind == Kind::kVariable) {
      ASSIGN_OR_RETURN(const Value map, Evaluate(arguments[0]));
      return Defined(Descend(map, arguments[1].names), arguments[1].text);
    }
    return Call(expression);
  }

  absl::StatusOr<Value> Call(const Syntax& call) {
    std::vector<Value> values;
    std::vector<const Json*> arguments;
    for (const Syntax& argument : call.children) {
      ASSIGN_OR_RETURN(Value value, Evaluate(argument));
      arguments.push_back(value.get());
      values.push_back(std::move(value));
    }
    offset_ = call.offset;
    if (call.text == "at") {
      RETURN_IF_ERROR(Charge(Weight(*values[1])));
      // A computed key may come from the context, so only a literal one is named.
      const Syntax& key = call.children[1];
      return Defined(Descend(values[0], {ToText(*values[1])}),
                     key.kind == Kind::kLiteral ? "the key " + DumpJson(key.literal) : "the key");
    }
    for (const Json* argument : arguments) RETURN_IF_ERROR(Charge(Weight(*argument)));
    if (call.text == "exists") {
      const std::vector<std::string> path = absl::StrSplit(AsString(*values[0]), '.');
      return Owned(Find(path) != nullptr);
    }
    const Function* function = FindFunction(call.text, arguments.size());
    if (function == nullptr) return absl::InvalidArgumentError("cannot evaluate " + call.text);
    ASSIGN_OR_RETURN(Json result, function->Call(arguments));
    RETURN_IF_ERROR(Charge(Weight(result)));
    return Owned(std::move(result));
  }

  const Json& context_;
  int64_t& budget_;
  // A null value is not set.
  std::map<std::string, Value> locals_;
  std::string output_;
  size_t offset_ = 0;
};

}  // namespace

absl::StatusOr<std::string> Template::Render(const Json& context, int64_t& budget) const {
  Evaluator evaluator(context, budget);
  if (const absl::Status status = evaluator.Run(root_); !status.ok()) {
    return ErrorAt(evaluator.offset(), status.message());
  }
  return evaluator.TakeOutput();
}

}  // namespace lockstep::naming
