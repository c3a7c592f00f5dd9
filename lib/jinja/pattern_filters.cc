// Ansible's filters for regular expressions.

#include "absl/strings/strip.h"
#include "lib/jinja/builtins.h"
#include "lib/jinja/operators.h"
#include "lib/jinja/pattern.h"
#include "lib/jinja/text.h"

namespace jinja {
namespace {

Value RegexReplace(Call& call) {
  const std::string_view text = call.Text(0);
  Pattern pattern(call.runtime, call.String(1), {call.Flag(3), call.Flag(4)});
  const std::vector<Pattern::Match> matches =
      call.Int(5) < 0 ? std::vector<Pattern::Match>() : pattern.Matches(text, call.Int(5));
  if (call.Flag(6) && call.Int(6) != std::ssize(matches)) {
    Fail("the number of matches is not mandatory_count");
  }
  return call.Keep(pattern.Replace(text, matches, call.String(2)));
}

Value RegexSearch(Call& call) {
  for (const auto& [name, value] : call.arguments.keywords) {
    if (name != "ignorecase" && name != "multiline" && name != "regex") {
      Unsupported("the argument ", Short(name), " of regex_search");
    }
  }
  std::vector<std::string_view> references;
  for (const Value argument : call.From(2)) {
    std::string_view& reference = references.emplace_back(StringOf(argument));
    const bool is_named =
        absl::ConsumePrefix(&reference, "\\g<") && absl::ConsumeSuffix(&reference, ">");
    if (!is_named && !absl::ConsumePrefix(&reference, "\\")) Fail(R"(write a group as '\\1')");
  }
  const auto flag = [&](std::string_view name) {
    return IsTrue(call.Keyword(name).value_or(false));
  };
  Pattern pattern(call.runtime, call.String(1), {flag("ignorecase"), flag("multiline")});
  const std::vector<Pattern::Match> matches = pattern.Matches(call.Text(0), 1);
  if (matches.empty()) return {};
  if (references.empty()) return Value::View(*matches[0][0]);
  std::vector<Value> groups;
  for (const std::string_view reference : references) {
    const std::optional<std::string_view> group = matches[0][pattern.Group(reference)];
    groups.push_back(group ? Value::View(*group) : Value());
  }
  return call.MakeList(std::move(groups));
}

Value RegexFindAll(Call& call) {
  Pattern pattern(call.runtime, call.String(1),
                  {.ignore_case = call.Flag(3), .multiline = call.Flag(2)});
  std::vector<Value> found;
  for (const Pattern::Match& match : pattern.Matches(call.Text(0))) {
    std::vector<Value> groups;
    for (const auto& group : std::span(match).subspan(match.size() > 1 ? 1 : 0)) {
      groups.push_back(Value::View(group.value_or("")));
    }
    found.push_back(groups.size() == 1 ? groups[0] : call.runtime.MakeTuple(std::move(groups)));
  }
  return call.MakeList(std::move(found));
}

Value RegexEscape(Call& call) {
  const std::string_view type = call.String(1, "python");
  if (type != "python" && type != "posix_basic") Fail("re_type must be python or posix_basic");
  const std::string_view special = type == "python" ? "()[]{}?*+-|^$\\.&~# \t\n\r\v\f" : "].[^$*\\";
  std::string escaped;
  for (const char c : call.Text(0)) {
    if (special.find(c) != kNowhere) escaped += '\\';
    escaped += c;
  }
  return call.Keep(std::move(escaped));
}

constexpr Function kFilters[] = {
    {"regex_escape", "string re_type?", RegexEscape},
    {"regex_findall", "value regex multiline? ignorecase?", RegexFindAll},
    {"regex_replace", "value pattern? replacement? ignorecase? multiline? count? mandatory_count?",
     RegexReplace},
    {"regex_search", "value regex * **", RegexSearch},
};

}  // namespace

std::span<const Function> PatternFilters() { return kFilters; }

}  // namespace jinja
