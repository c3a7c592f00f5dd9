#include "lib/jinja/function.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "lib/jinja/operators.h"
#include "lib/jinja/print.h"

namespace jinja {
namespace {

struct Signature {
  explicit Signature(std::string_view parameters) {
    for (std::string_view word : absl::StrSplit(parameters, ' ', absl::SkipEmpty())) {
      if (word == "*") {
        more_positional = true;
      } else if (word == "**") {
        more_keywords = true;
      } else {
        if (!absl::ConsumeSuffix(&word, "?")) ++required;
        names.push_back(word);
      }
    }
  }

  absl::InlinedVector<std::string_view, 8> names;
  size_t required = 0;
  bool more_positional = false;
  bool more_keywords = false;
};

Value Run(Call& call) {
  const Function& function = call.function;
  std::optional<Value> undefined;
  const auto admit = [&](Value argument) {
    if (argument.is_string()) call.runtime.Charge(argument.string().size());
    if (argument.is_undefined() && !IsBlank(argument) && !undefined) undefined = argument;
    if (argument.is_markup() && !function.has(Function::kReadsMarkup)) {
      Unsupported(function.name, " of text that is escaped for HTML");
    }
  };
  for (const Value argument : call.arguments.positional) admit(argument);
  for (const auto& [name, argument] : call.arguments.keywords) admit(argument);
  if (undefined && !function.has(Function::kTakesUndefined)) return *undefined;

  const Value result = function.body(call);
  NotePassedThroughCall(result);
  return function.has(Function::kKeepsMarkup) && call[0].is_markup() ? result.AsMarkup() : result;
}

}  // namespace

Shape Arguments::shape() const {
  Shape shape{positional.size()};
  for (const auto& [name, value] : keywords) shape.keywords.push_back(name);
  return shape;
}

std::string Function::Misfit(const Shape& shape) const {
  const Signature signature(parameters);
  const auto& names = signature.names;
  if (shape.positional > names.size() && !signature.more_positional) {
    return absl::StrCat(name, " is given too many arguments");
  }
  for (const std::string_view keyword : shape.keywords) {
    const auto position = static_cast<size_t>(std::ranges::find(names, keyword) - names.begin());
    if (position < names.size() && position < shape.positional) {
      return absl::StrCat(name, " is given ", keyword, " twice");
    }
    if (position == names.size() && !signature.more_keywords) {
      return absl::StrCat("the argument ", Short(keyword), " of ", name, " is not supported",
                          Suggestion(keyword, {names.begin(), names.end()}));
    }
  }
  for (size_t i = shape.positional; i < signature.required; ++i) {
    if (std::ranges::count(shape.keywords, names[i]) == 0) {
      return absl::StrCat(name, " needs the argument ", names[i]);
    }
  }
  return "";
}

std::optional<Value> Call::Find(size_t parameter) const {
  if (parameter < arguments.positional.size()) return arguments.positional[parameter];
  if (arguments.keywords.empty()) return std::nullopt;
  const Signature signature(function.parameters);
  return parameter < signature.names.size() ? Keyword(signature.names[parameter]) : std::nullopt;
}

std::optional<Value> Call::Keyword(std::string_view name) const {
  for (const auto& [keyword, value] : arguments.keywords) {
    if (keyword == name) return value;
  }
  return std::nullopt;
}

std::span<const Value> Call::From(size_t position) const {
  const std::span<const Value> all = arguments.positional;
  return all.subspan(std::min(position, all.size()));
}

bool Call::Flag(size_t parameter, bool fallback) const {
  return IsTrue(Find(parameter).value_or(fallback));
}

int64_t Call::Int(size_t parameter, int64_t fallback) const {
  return IntOf(Find(parameter).value_or(fallback));
}

double Call::Number(size_t parameter) const {
  const Value value = (*this)[parameter];
  if (!value.is_number()) Mistyped("a number", value);
  return value.number();
}

std::string_view Call::String(size_t parameter, std::string_view fallback) const {
  return StringOf(Find(parameter).value_or(Value::View(fallback)));
}

std::optional<std::string_view> Call::MaybeString(size_t parameter) const {
  return (*this)[parameter].is_none() ? std::nullopt : std::optional(String(parameter));
}

std::string_view Call::Text(size_t parameter) const { return ToText(runtime, (*this)[parameter]); }

std::vector<Value> Call::Items(size_t parameter) const {
  std::vector<Value> items = Iterate(runtime, (*this)[parameter]);
  for (const Value item : items) {
    if (!IsBlank(item)) Defined(item);
  }
  return items;
}

Dict& Call::Map(size_t parameter) const {
  const Value value = (*this)[parameter];
  if (!value.is_dict()) Mistyped("a map", value);
  return value.dict();
}

Value Call::MakeStrings(const std::vector<std::string_view>& parts, Type type) const {
  std::vector<Value> items(parts.size());
  std::ranges::transform(parts, items.begin(), Value::View);
  return runtime.MakeList(std::move(items), type);
}

Value Invoke(Runtime& runtime, const Function& function, const Arguments& arguments, bool piped) {
  const Runtime::Descent descent(runtime);
  Call call(runtime, function, arguments, piped);
  try {
    const Value result = Run(call);
    if (function.has(Function::kChanges) && result.is_undefined()) Defined(result);
    return result;
  } catch (Failure& failure) {
    const bool is_its_own = failure.site == nullptr && failure.kind == Failure::Kind::kError;
    if (is_its_own) failure.message = absl::StrCat(function.name, ": ", failure.message);
    if (function.has(Function::kChanges)) throw;
    return runtime.Recover(std::move(failure));
  }
}

Value CheckAndInvoke(Runtime& runtime, const Function& function, const Arguments& arguments) {
  if (std::string misfit = function.Misfit(arguments.shape()); !misfit.empty()) {
    Throw(Failure::Kind::kRefused, std::move(misfit));
  }
  return Invoke(runtime, function, arguments, /*piped=*/true);
}

}  // namespace jinja
