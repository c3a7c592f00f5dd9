#include "lib/jinja/builtins.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace jinja {
namespace {

using Index = absl::flat_hash_map<std::string_view, const Function*>;
using Names = absl::flat_hash_set<std::string_view>;

Index IndexOf(std::initializer_list<std::span<const Function>> tables) {
  Index index;
  for (const std::span<const Function> table : tables) {
    for (const Function& function : table) index[function.name] = &function;
  }
  return index;
}

Names NamesIn(std::string_view words) { return absl::StrSplit(words, ' '); }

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
  static const Names impure = NamesIn(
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
  static const Names of_string = NamesIn(
      "casefold encode expandtabs format_map isidentifier isprintable istitle maketrans swapcase "
      "translate");
  static const Names of_number = NamesIn(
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
