// Regular expressions, and Ansible's filters for them.

#include "lib/jinja/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "lib/jinja/builtins.h"
#include "lib/jinja/literal.h"
#include "lib/jinja/operators.h"
#include "lib/jinja/text.h"
#include "re2/re2.h"

namespace jinja {
namespace {

constexpr size_t kMaxPatternBytes = 8 << 10;
constexpr uint32_t kMaxBacktrackingKiB = 16 << 10;

PCRE2_SPTR Bytes(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data());
}

// Adds up a match's work, and stops it once that is more than the budget has left.
struct Meter {
  static int Step(pcre2_callout_block* step, void* self) {
    Meter& meter = *static_cast<Meter*>(self);
    const size_t from = std::exchange(meter.position, step->current_position);
    const size_t distance = std::max(from, meter.position) - std::min(from, meter.position);
    meter.work += meter.per_step + step->next_item_length + distance;
    return meter.work > meter.allowed ? PCRE2_ERROR_CALLOUT : 0;
  }

  size_t per_step;
  size_t allowed;
  size_t position;
  size_t work = 0;
};

// Takes an escape, without its backslash, off the front of `rest`.
std::string TranslateEscape(std::string_view& rest) {
  if (rest.empty()) Fail("the pattern ends with a backslash");
  const char letter = rest[0];
  rest.remove_prefix(1);
  if (letter == 'Z') return "\\z";
  if (letter == 'v') return "\\x0b";
  if (const size_t size = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0; size > 0) {
    const std::string_view digits = rest.substr(0, size);
    if (digits.size() < size || !std::ranges::all_of(digits, absl::ascii_isxdigit)) {
      Fail("an escape in the pattern lacks digits");
    }
    rest.remove_prefix(size);
    return absl::StrCat("\\x{", digits, "}");
  }
  if (absl::ascii_isalpha(letter) && !absl::StrContains("AbBdDsSwWafnrt", letter)) {
    Unsupported("this escape in a pattern");
  }
  return {'\\', letter};
}

}  // namespace

void Pattern::Free::operator()(pcre2_code* code) const { pcre2_code_free(code); }
void Pattern::Free::operator()(pcre2_match_data* data) const { pcre2_match_data_free(data); }
void Pattern::Free::operator()(pcre2_match_context* context) const {
  pcre2_match_context_free(context);
}

Pattern::Pattern(Runtime& runtime, std::string_view pattern, Options options) : runtime_(runtime) {
  if (pattern.size() > kMaxPatternBytes) Unsupported("a pattern of more than 8 KiB");
  runtime.ChargeSteps(16 + pattern.size());
  const std::string translated = Translate(pattern);
  const uint32_t flags =
      PCRE2_UTF | PCRE2_UCP | PCRE2_AUTO_CALLOUT | PCRE2_ALT_CIRCUMFLEX |
      (options.ignore_case ? PCRE2_CASELESS : 0) | (options.multiline ? PCRE2_MULTILINE : 0) |
      (options.from_start ? PCRE2_ANCHORED : 0) | (options.to_end ? PCRE2_ENDANCHORED : 0);
  int error = 0;
  PCRE2_SIZE offset = 0;
  code_.reset(pcre2_compile(Bytes(translated), translated.size(), flags, &error, &offset, nullptr));
  if (code_ == nullptr) {
    std::array<PCRE2_UCHAR, 128> why{};
    pcre2_get_error_message(error, why.data(), why.size());
    Throw(Failure::Kind::kRefused,
          absl::StrCat("the pattern is not valid: ", reinterpret_cast<const char*>(why.data())));
  }
  uint32_t number = 0;
  size_t size = 0;
  pcre2_pattern_info(code_.get(), PCRE2_INFO_BACKREFMAX, &number);
  has_back_reference_ = number > 0;
  pcre2_pattern_info(code_.get(), PCRE2_INFO_CAPTURECOUNT, &number);
  groups_ = number;
  // A counted group is compiled as so many copies.
  pcre2_pattern_info(code_.get(), PCRE2_INFO_SIZE, &size);
  runtime.Charge(size);
}

std::string Pattern::Translate(std::string_view pattern) {
  static const RE2 kLeadingFlags(R"(\(\?[imsx]+\))");
  static const RE2 kPythonGroup(R"(\(\?(?:[:=!>#(]|<[=!]|P[<=]|[imsx]*(?:-[imsx]+)?:))");
  static const RE2 kRepeat(R"(\{(\d*)(,?)(\d*)\})");
  std::string result;
  std::string_view rest = pattern;
  RE2::Consume(&rest, kLeadingFlags);
  result = pattern.substr(0, pattern.size() - rest.size());
  for (bool in_set = false; !rest.empty();) {
    const char c = rest[0];
    std::string_view ahead = rest;
    rest.remove_prefix(1);
    std::string_view least, comma, most;
    if (c == '\\') {
      has_classes_ |= !rest.empty() && absl::StrContains("bBsSwW", rest[0]);
      result += TranslateEscape(rest);
    } else if (in_set) {
      // Python has no [:alpha:].
      result += c == '[' ? "\\[" : std::string(1, c);
      in_set = c != ']';
    } else if (c == '[') {
      in_set = true;
      result += absl::ConsumePrefix(&rest, "^") ? "[^" : "[";
      if (!rest.empty() && absl::StrContains("]:.=", rest[0])) {
        result += {'\\', rest[0]};
        rest.remove_prefix(1);
      }
    } else if (c == '{' && !rest.starts_with('}') &&
               RE2::Consume(&ahead, kRepeat, &least, &comma, &most)) {
      size_t count = 0;
      if (absl::SimpleAtoi(least, &count)) longest_repeat_ = std::max(longest_repeat_, count);
      absl::StrAppend(&result, "{", least.empty() ? "0" : least, comma, most, "}");
      rest = ahead;
    } else if (c == '(' && (rest.starts_with('*') ||
                            (rest.starts_with('?') && !RE2::Consume(&ahead, kPythonGroup)))) {
      Unsupported("this kind of group in a pattern");
    } else {
      result += c == '{' ? "\\{" : std::string(1, c);
    }
  }
  return result;
}

std::vector<Pattern::Match> Pattern::Matches(std::string_view text, size_t most) {
  static const RE2 kDisputed(R"([\x1c-\x1f\x{180e}\p{Mn}]|[^\P{Pc}_])");
  if (has_classes_ && RE2::PartialMatch(text, kDisputed)) {
    Unsupported(R"(\w, \s or \b on text with combining marks or control characters)");
  }
  const std::unique_ptr<pcre2_match_data, Free> data(
      pcre2_match_data_create_from_pattern(code_.get(), nullptr));
  const std::unique_ptr<pcre2_match_context, Free> context(pcre2_match_context_create(nullptr));
  pcre2_set_heap_limit(context.get(), kMaxBacktrackingKiB);
  const size_t per_step =
      8 + groups_ + longest_repeat_ / 4 + (has_back_reference_ ? text.size() / 4 : 0);

  std::vector<Match> matches;
  PCRE2_SIZE start = 0;
  uint32_t options = 0;
  do {
    Meter meter{per_step, runtime_.budget(), start};
    pcre2_set_callout(context.get(), Meter::Step, &meter);
    const int found = pcre2_match(code_.get(), Bytes(text), text.size(), start,
                                  options | (matches.empty() ? 0 : PCRE2_NO_UTF_CHECK), data.get(),
                                  context.get());
    runtime_.Charge(meter.work);
    if (found == PCRE2_ERROR_NOMATCH) break;
    if (found < 0) Throw(Failure::Kind::kLimit, "the pattern takes too much work");
    runtime_.ChargeSteps(2 + groups_);
    const PCRE2_SIZE* offsets = pcre2_get_ovector_pointer(data.get());
    Match& match = matches.emplace_back(groups_ + 1);
    for (size_t i = 0; i < static_cast<size_t>(found); ++i) {
      if (offsets[2 * i] == PCRE2_UNSET) continue;
      match[i] = text.substr(offsets[2 * i], offsets[2 * i + 1] - offsets[2 * i]);
    }
  } while (matches.size() != most && pcre2_next_match(data.get(), &start, &options) != 0);
  return matches;
}

std::string Pattern::Replace(std::string_view text, const std::vector<Match>& matches,
                             std::string_view replacement) const {
  // A replacement that is not valid fails even if nothing matches.
  Expand(replacement, Match(groups_ + 1));
  std::string result;
  const char* copied = text.data();
  for (const Match& match : matches) {
    const char* const start = match[0]->data();
    Append(result, {copied, start});
    Append(result, Expand(replacement, match));
    copied = start + match[0]->size();
  }
  Append(result, {copied, text.data() + text.size()});
  return result;
}

std::string Pattern::Expand(std::string_view replacement, const Match& match) const {
  static const RE2 kCharacter(R"((\\(?:0[0-7]{0,2}|[0-3][0-7]{2}|[abfnrtv\\])))");
  static const RE2 kGroup(R"(\\(?:(\d\d?)|g<(\w+)>))");
  runtime_.Charge(replacement.size());
  std::string result;
  for (size_t at = 0; (at = replacement.find('\\')) != kNowhere;) {
    runtime_.ChargeSteps(4);
    Append(result, replacement.substr(0, at));
    replacement.remove_prefix(at);
    std::string_view escape, name;
    if (RE2::Consume(&replacement, kCharacter, &escape)) {
      result += Unescape(escape, /*as_json=*/false);
    } else if (RE2::Consume(&replacement, kGroup, &escape, &name)) {
      Append(result, match[Group(name.empty() ? escape : name)].value_or(""));
    } else if (replacement.size() == 1 || absl::ascii_isalpha(replacement[1])) {
      Fail("the replacement has an escape that is not valid");
    } else {
      result += '\\';
      replacement.remove_prefix(1);
    }
  }
  Append(result, replacement);
  return result;
}

size_t Pattern::Group(std::string_view reference) const {
  int number = 0;
  if (!absl::SimpleAtoi(reference, &number)) {
    number = pcre2_substring_number_from_name(code_.get(), Bytes(std::string(reference)));
  }
  if (number < 0 || static_cast<size_t>(number) > groups_) Fail("the pattern has no such group");
  return number;
}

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
  return call.Keep(escaped);
}

constexpr Function kPatternFilters[] = {
    {"regex_escape", "string re_type?", RegexEscape},
    {"regex_findall", "value regex multiline? ignorecase?", RegexFindAll},
    {"regex_replace", "value pattern? replacement? ignorecase? multiline? count? mandatory_count?",
     RegexReplace},
    {"regex_search", "value regex * **", RegexSearch},
};

}  // namespace

std::span<const Function> PatternFilters() { return kPatternFilters; }

}  // namespace jinja
