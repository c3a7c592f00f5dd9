// Filters that shape text, and those for paths.

#include <algorithm>

#include "absl/strings/str_join.h"
#include "lib/jinja/builtins.h"
#include "lib/jinja/operators.h"
#include "lib/jinja/pattern.h"
#include "lib/jinja/print.h"
#include "lib/jinja/text.h"
#include "re2/re2.h"

namespace jinja {
namespace {

int64_t Width(std::string_view text) { return static_cast<int64_t>(CountCharacters(text)); }

std::vector<std::string_view> FindAll(Runtime& runtime, std::string_view pattern,
                                      std::string_view text) {
  std::vector<std::string_view> found;
  for (const Pattern::Match& match : Pattern(runtime, pattern, {}).Matches(text)) {
    found.push_back(*match[0]);
  }
  return found;
}

Value Title(Call& call) {
  std::string title;
  for (const std::string_view word :
       FindAll(call.runtime, R"([-\s({\[<]|[^-\s({\[<]+)", call.Text(0))) {
    title += Upper(Front(word)) + Lower(word.substr(Front(word).size()));
  }
  return call.Keep(title);
}

Value ReplaceText(Call& call) {
  const int64_t most = call[3].is_none() ? -1 : call.Int(3);
  return call.Keep(Replace(call.Text(0), call.Text(1), call.Text(2), most));
}

Value Indent(Call& call) {
  const std::string indentation =
      call[1].is_string() ? std::string(call.String(1)) : Repeat(" ", call.Int(1, 4));
  const std::string text = absl::StrCat(call.String(0), "\n");
  call.runtime.Charge(indentation.size());
  std::string result;
  for (bool first = true; const std::string_view line : SplitLines(text)) {
    if (!first) result += '\n';
    if (first ? call.Flag(2) : !line.empty() || call.Flag(3)) Append(result, indentation);
    Append(result, line);
    first = false;
  }
  return call.Keep(result);
}

Value TruncateText(Call& call) {
  const int64_t length = std::min<int64_t>(call.Int(1, 255), kMaxBytes);
  const std::string_view end = call.String(3, "...");
  const int64_t leeway = call[4].is_none() ? 5 : call.Int(4);
  if (length < Width(end) || leeway < 0) Fail("the length or the leeway is too small");
  if (static_cast<int64_t>(Length(call[0])) - length <= leeway) return call[0];
  const std::string_view kept = Prefix(call.String(0), length - Width(end));
  return call.Keep(absl::StrCat(call.Flag(2) ? kept : kept.substr(0, kept.rfind(' ')), end));
}

// Fills lines as Python's textwrap does.
struct Wrapper {
  // What goes on a line whole if it can: a run of spaces, a dash, a word or part of one.
  std::vector<std::string_view> Chunks(std::string_view paragraph) const {
    constexpr std::string_view kAtSpaces = R"([\t-\r ]+|[^\t-\r ]+)";
    constexpr std::string_view kAtHyphens =
        R"([\t-\r ]+|(?<=[\w!"'&.,?])--+(?=\w)|[^\t-\r ]+?(?:)"
        R"((?:(?<=[^\d\W]{2})|(?<=[^\d\W]-[^\d\W]))-(?=[^\d\W]-?[^\d\W]))"
        R"(|(?![^\t-\r ])|(?<=[\w!"'&.,?])(?=--+\w)))";
    return FindAll(runtime, break_on_hyphens ? kAtHyphens : kAtSpaces, paragraph);
  }

  // The part of a word that is too long for any line, which goes where there is `room`.
  std::string_view Head(std::string_view word, int64_t room) const {
    const std::string_view head = Prefix(word, room);
    const size_t hyphen = head.rfind('-');
    const bool follows_text = hyphen != kNowhere && head.find_first_not_of('-') < hyphen;
    return break_on_hyphens && follows_text ? head.substr(0, hyphen + 1) : head;
  }

  std::vector<std::string> Lines(std::string_view paragraph) const {
    const auto is_space = [](std::string_view chunk) { return Strip(chunk, Ends::kLeft).empty(); };
    std::vector<std::string_view> chunks = Chunks(paragraph);
    std::vector<std::string> lines;
    for (auto next = chunks.begin(); next != chunks.end();) {
      runtime.Charge(next->size());
      if (!lines.empty() && is_space(*next)) ++next;
      std::vector<std::string_view> line;
      int64_t room = width;
      for (; next != chunks.end() && Width(*next) <= room; ++next) {
        room -= Width(line.emplace_back(*next));
      }
      const bool is_too_long = next != chunks.end() && Width(*next) > width;
      if (is_too_long && break_long_words && room > 0) {
        next->remove_prefix(line.emplace_back(Head(*next, room)).size());
      } else if (is_too_long && line.empty()) {
        line.push_back(*next++);
      }
      if (!line.empty() && is_space(line.back())) line.pop_back();
      if (!line.empty()) lines.push_back(absl::StrJoin(line, ""));
    }
    if (lines.empty()) lines.emplace_back();
    return lines;
  }

  Runtime& runtime;
  int64_t width;
  bool break_long_words;
  bool break_on_hyphens;
};

Value WordWrap(Call& call) {
  const Wrapper wrapper{call.runtime, call.Int(1, 79), call.Flag(2, true), call.Flag(4, true)};
  std::string result;
  for (std::string_view separator; const std::string_view paragraph : SplitLines(call.String(0))) {
    if (wrapper.width <= 0) Fail("the width must be positive");
    for (const std::string& line : wrapper.Lines(paragraph)) {
      Append(result, std::exchange(separator, call.MaybeString(3).value_or("\n")));
      Append(result, line);
    }
  }
  return call.Keep(result);
}

Value StripTags(Call& call) {
  std::string text(call.Text(0));
  if (text.find('&') != kNowhere) Unsupported("striptags of text with &");
  for (const auto& [open, close] :
       {std::pair<std::string_view, std::string_view>{"<!--", "-->"}, {"<", ">"}}) {
    for (size_t start = 0, end = 0;
         (start = Find(text, open)) != kNowhere && (end = Find(text, close, start)) != kNowhere;) {
      call.runtime.Charge(text.size());
      text.erase(start, end + close.size() - start);
    }
  }
  return call.Keep(absl::StrJoin(Split(text, std::nullopt), " "));
}

// A format that is escaped for HTML escapes the values that fill it.
void EscapeEach(Runtime& runtime, std::string_view format, std::vector<Value>& values) {
  static const RE2 kOnlyTextFields("(?:[^%]|%[%s])*");
  if (!RE2::FullMatch(format, kOnlyTextFields)) {
    Unsupported("a field other than %s in text that is escaped for HTML");
  }
  const Function& escape = *FindBuiltIn(Role::kFilter, "escape");
  for (Value& value : values) {
    value = Invoke(runtime, escape, {.positional = {value}}, /*piped=*/true);
  }
}

Value Format(Call& call) {
  const std::span<const Value> positional = call.From(1);
  Value values = call.runtime.MakeTuple({positional.begin(), positional.end()});
  if (call[0].is_markup()) {
    if (!call.arguments.keywords.empty()) Unsupported("a named value for text that is escaped");
    EscapeEach(call.runtime, call.String(0), values.items());
  }
  if (!call.arguments.keywords.empty()) {
    if (!positional.empty()) Fail("some values have names, and some do not");
    values = call.runtime.MakeDict();
    Update(values.dict(), call, 1);
  }
  return call.Keep(FormatWithPercent(call.runtime, call.Text(0), values));
}

Value PrettyPrint(Call& call) {
  std::string text = Repr(call.runtime, call[0], /*sort_keys=*/true);
  if (Width(text) > 80) Unsupported("pprint of what does not fit on one line");
  return call.Keep(text);
}

Value Comment(Call& call) {
  struct Style {
    std::string_view name, beginning, decoration, end;
  };
  constexpr Style kStyles[] = {{"plain", "", "# ", ""},
                               {"erlang", "", "% ", ""},
                               {"c", "", "// ", ""},
                               {"cblock", "/*", " * ", " */"},
                               {"xml", "<!--", " - ", "-->"}};
  const Style* style = std::ranges::find(kStyles, call.String(1, "plain"), &Style::name);
  if (style == std::end(kStyles)) Fail("the style must be plain, erlang, c, cblock or xml");
  const std::string_view decoration = call.String(2, style->decoration);
  const std::string_view bare = Strip(decoration, Ends::kRight);
  const std::string_view beginning = call.String(3, style->beginning);
  const std::string_view end = call.String(4, style->end);
  const std::string_view prefix = call.String(5, bare);

  std::string text = beginning.empty() ? "" : absl::StrCat(beginning, "\n");
  if (!prefix.empty())
    text += Repeat(absl::StrCat(prefix == "\n" ? "" : prefix, "\n"), call.Int(6, 1));
  const std::string body =
      absl::StrCat(decoration, Replace(call.String(0), "\n", absl::StrCat("\n", decoration)));
  text += Replace(body, absl::StrCat(decoration, "\n"), absl::StrCat(bare, "\n"));
  text += Repeat(absl::StrCat("\n", call.String(7, bare)), call.Int(8, 1));
  if (!end.empty()) absl::StrAppend(&text, "\n", end);
  return call.Keep(text);
}

std::string_view Basename(std::string_view path) { return path.substr(path.rfind('/') + 1); }

Value Dirname(Call& call) {
  const std::string_view path = call.String(0);
  const std::string_view folder = path.substr(0, path.rfind('/') + 1);
  const std::string_view bare = Strip(folder, Ends::kRight, "/");
  return Value::View(bare.empty() ? folder : bare);
}

Value SplitExtension(Call& call) {
  const std::string_view path = call.String(0);
  const std::string_view name = Strip(Basename(path), Ends::kLeft, ".");
  const std::string_view extension = name.substr(std::min(name.rfind('.'), name.size()));
  return call.MakeStrings({path.substr(0, path.size() - extension.size()), extension},
                          Type::kTuple);
}

Value PathJoin(Call& call) {
  if (call[0].is_string()) return call[0];
  if (!call[0].is_sequence() || call[0].items().empty()) Mistyped("a list of paths", call[0]);
  std::string path;
  for (const Value part : call.Items(0)) {
    call.runtime.Charge(StringOf(part).size());
    if (part.string().starts_with('/')) path.clear();
    if (!path.empty() && !path.ends_with('/')) path += '/';
    Append(path, part.string());
  }
  return call.Keep(path);
}

constexpr unsigned kKeepsMarkup = Function::kKeepsMarkup;

constexpr Function kTextFilters[] = {
    {"basename", "p", [](Call& c) { return Value::View(Basename(c.String(0))); }},
    {"capitalize", "s", [](Call& c) { return c.Keep(Capitalize(c.Text(0))); }, kKeepsMarkup},
    {"center", "value width?", [](Call& c) { return c.Keep(Center(c.Text(0), c.Int(1, 80))); },
     kKeepsMarkup},
    {"comment",
     "text style? decoration? beginning? end? prefix? prefix_count? postfix? postfix_count?",
     Comment},
    {"dirname", "p", Dirname},
    {"format", "- * **", Format, kKeepsMarkup},
    {"indent", "s width? first? blank?", Indent, kKeepsMarkup},
    {"lower", "s", [](Call& c) { return c.Keep(Lower(c.Text(0))); }, kKeepsMarkup},
    {"path_join", "paths", PathJoin},
    {"pprint", "value", PrettyPrint},
    {"replace", "s old new count?", ReplaceText, kReadsMarkup},
    {"split", "s sep? maxsplit?",
     [](Call& c) { return c.MakeStrings(Split(c.String(0), c.MaybeString(1), c.Int(2, -1))); }},
    {"splitext", "p", SplitExtension},
    {"string", "value", [](Call& c) { return Value::View(c.Text(0)); }, kKeepsMarkup},
    {"striptags", "value", StripTags, kReadsMarkup},
    {"title", "s", Title},
    {"trim", "value chars?",
     [](Call& c) { return Value::View(Strip(c.Text(0), Ends::kBoth, c.MaybeString(1))); },
     kKeepsMarkup},
    {"truncate", "s length? killwords? end? leeway?", TruncateText},
    {"upper", "s", [](Call& c) { return c.Keep(Upper(c.Text(0))); }, kKeepsMarkup},
    {"wordcount", "s",
     [](Call& c) -> Value { return FindAll(c.runtime, R"(\w+)", c.Text(0)).size(); }, kReadsMarkup},
    {"wordwrap", "s width? break_long_words? wrapstring? break_on_hyphens?", WordWrap},
};

}  // namespace

std::span<const Function> TextFilters() { return kTextFilters; }

}  // namespace jinja
