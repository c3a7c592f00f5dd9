#include "lib/jinja/function.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "lib/jinja/builtins.h"
#include "lib/jinja/operators.h"
#include "lib/jinja/print.h"

namespace jinja {
namespace {

struct Signature {
  explicit Signature(std::string_view parameters) {
    while (!parameters.empty()) {
      std::string_view word = parameters.substr(0, parameters.find(' '));
      parameters.remove_prefix(std::min(word.size() + 1, parameters.size()));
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

std::optional<Value> Call::FindByName(size_t parameter) const {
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

namespace {

using Index = absl::flat_hash_map<std::string_view, const Function*>;
using NameSet = absl::flat_hash_set<std::string_view>;

Index IndexOf(std::initializer_list<std::span<const Function>> tables) {
  Index index;
  for (const std::span<const Function> table : tables) {
    for (const Function& function : table) index[function.name] = &function;
  }
  return index;
}

NameSet NamesIn(std::string_view words) { return absl::StrSplit(words, ' '); }

const Index& BuiltIns(Role role) {
  static const Index globals = IndexOf({Globals()});
  static const Index tests = IndexOf({Tests()});
  static const Index filters = IndexOf({EncodingFilters(), ListFilters(), MapFilters(),
                                        PatternFilters(), TextFilters(), ValueFilters()});
  return role == Role::kGlobal ? globals : role == Role::kTest ? tests : filters;
}

const Index& Methods(Type owner) {
  static const Index none;
  static const Index of_string = IndexOf({StringMethods()});
  static const Index of_list = IndexOf({ListMethods()});
  static const Index of_tuple = {*of_list.find("count"), *of_list.find("index")};
  static const Index of_dict = IndexOf({DictMethods()});
  switch (owner) {
    case Type::kString:
      return of_string;
    case Type::kList:
      return of_list;
    case Type::kTuple:
    case Type::kRange:
      return of_tuple;
    case Type::kDict:
      return of_dict;
    default:
      return none;
  }
}

const Function* FindIn(const Index& index, std::string_view name) {
  const auto found = index.find(name);
  return found == index.end() ? nullptr : found->second;
}

std::vector<std::string_view> WithNamesOf(const Index& index, std::vector<std::string_view> names) {
  for (const auto& [name, function] : index) names.push_back(name);
  // So that the same mistake always gets the same suggestion.
  std::ranges::sort(names);
  return names;
}

}  // namespace

const Function* FindBuiltIn(Role role, std::string_view name) {
  absl::ConsumePrefix(&name, "ansible.builtin.");
  return FindIn(BuiltIns(role), name);
}

const Function* FindFunction(const Settings& settings, Role role, std::string_view name,
                             const Shape& shape) {
  const Function* const built_in = FindBuiltIn(role, name);
  const auto added = std::ranges::find(settings.functions, name, &Function::name);
  if (role == Role::kTest || added == settings.functions.end()) return built_in;
  const bool fits = shape.keywords.empty() && added->Misfit(shape).empty();
  return fits || built_in == nullptr ? &*added : built_in;
}

const Function* FindMethod(Type owner, std::string_view name) {
  return FindIn(Methods(owner), name);
}

std::string UnknownFunction(const Settings& settings, Role role, std::string_view name,
                            std::vector<std::string_view> also_known) {
  static const NameSet impure = NamesIn(
      "lookup query q now lipsum random shuffle password_hash strftime fileglob realpath relpath "
      "expanduser expandvars vault unvault exists file directory link mount same_file");
  const std::string what = absl::StrCat(role == Role::kGlobal ? "the function "
                                        : role == Role::kTest ? "the test "
                                                              : "the filter ",
                                        Short(name), " is not supported");
  if (impure.contains(name)) {
    return what + ", since a template cannot read a file, the clock or a random source";
  }
  if (role != Role::kTest) {
    for (const Function& function : settings.functions) also_known.push_back(function.name);
  }
  if (role == Role::kGlobal && FindBuiltIn(Role::kFilter, name) != nullptr) {
    return absl::StrCat(what, "; write it as a filter, as in a | ", name);
  }
  return what + Suggestion(name, WithNamesOf(BuiltIns(role), std::move(also_known)));
}

std::string UnknownMethod(Type owner, std::string_view name) {
  return absl::StrCat("the method ", Short(name), " of ", Describe(owner), " is not supported",
                      Suggestion(name, WithNamesOf(Methods(owner), {})));
}

bool IsPythonAttribute(Type owner, std::string_view name) {
  static const NameSet of_string = NamesIn(
      "casefold encode expandtabs format_map isidentifier isprintable istitle maketrans swapcase "
      "translate");
  static const NameSet of_number = NamesIn(
      "as_integer_ratio bit_count bit_length conjugate denominator from_bytes fromhex hex imag "
      "is_integer numerator real to_bytes");
  if (Methods(owner).contains(name)) return true;
  switch (owner) {
    case Type::kString:
      return of_string.contains(name);
    case Type::kBool:
    case Type::kInt:
    case Type::kFloat:
      return of_number.contains(name);
    case Type::kRange:
      return name == "start" || name == "stop" || name == "step";
    case Type::kDict:
      return name == "fromkeys" || name == "popitem";
    default:
      return owner == Type::kMacro;
  }
}

}  // namespace jinja
