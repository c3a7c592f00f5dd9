// The methods of strings.

#include <algorithm>

#include "absl/strings/strip.h"
#include "lib/jinja/builtins.h"
#include "lib/jinja/format.h"
#include "lib/jinja/operators.h"
#include "lib/jinja/text.h"
#include "lib/jinja/unicode.h"

namespace jinja {
namespace {

template <Ends kEnds>
Value StripEnds(Call& call) {
  return Value::View(Strip(call.String(0), kEnds, call.MaybeString(1)));
}

template <bool kAtEnd>
Value HasAffix(Call& call) {
  const std::string_view text = call.String(0);
  const std::vector<Value> affixes =
      call[1].is(Type::kTuple) ? call.Items(1) : std::vector{call[1]};
  return std::ranges::any_of(affixes, [&](Value affix) {
    call.runtime.Charge(StringOf(affix).size());
    return kAtEnd ? text.ends_with(affix.string()) : text.starts_with(affix.string());
  });
}

template <bool kLast, bool kMustFind>
Value Position(Call& call) {
  const std::string_view text = call.String(0);
  const size_t at = kLast ? FindLast(text, call.String(1)) : Find(text, call.String(1));
  if (at != kNowhere) return CountCharacters(text.substr(0, at));
  if (kMustFind) Fail("the text is not in the string");
  return -1;
}

Value Count(Call& call) {
  const std::string_view text = call.String(0);
  const std::string_view part = call.String(1);
  if (part.empty()) return CountCharacters(text) + 1;
  return (text.size() - Replace(text, part, "").size()) / part.size();
}

template <bool kLast>
Value Partition(Call& call) {
  const std::string_view text = call.String(0);
  const std::string_view separator = call.String(1);
  const std::vector<std::string_view> halves =
      kLast ? SplitFromRight(text, separator, 1) : Split(text, separator, 1);
  if (halves.size() == 2) return call.MakeStrings({halves[0], separator, halves[1]}, Type::kTuple);
  return call.MakeStrings({kLast ? "" : text, "", kLast ? text : ""}, Type::kTuple);
}

Value Join(Call& call) {
  std::string joined;
  for (std::string_view separator; const Value item : call.Items(1)) {
    Append(joined, std::exchange(separator, call.String(0)));
    Append(joined, StringOf(item));
  }
  return call.Keep(std::move(joined));
}

template <char kAlign>
Value Justify(Call& call) {
  const std::string_view fill = call.String(2, " ");
  if (CountCharacters(fill) != 1) Fail("the fill must be one character");
  return call.Keep(kAlign == '^' ? Center(call.String(0), call.Int(1), fill)
                                 : Pad(call.String(0), call.Int(1), kAlign, fill));
}

Value ZeroFill(Call& call) {
  const std::string_view text = call.String(0);
  const int64_t sign = text.starts_with('-') || text.starts_with('+') ? 1 : 0;
  const int64_t width = std::max<int64_t>(call.Int(1), 0) - sign;
  return call.Keep(absl::StrCat(text.substr(0, sign), Pad(text.substr(sign), width, '>', "0")));
}

// Unlike the filter, it begins a word after anything that has no case.
Value Title(Call& call) {
  call.runtime.ChargeSteps(call.String(0).size());
  std::string title;
  for (bool in_word = false; const std::string_view character : Characters(call.String(0))) {
    title += in_word ? Lower(character) : Capitalize(character);
    in_word = IsLower(character) || IsUpper(character);
  }
  return call.Keep(std::move(title));
}

template <bool (*kTest)(std::string_view)>
Value Is(Call& call) {
  return kTest(call.String(0));
}

bool IsDigits(std::string_view text) {
  if (!IsAscii(text) && IsAlphanumeric(text) && HasForeignDigit(text)) {
    Unsupported("a digit outside ASCII");
  }
  return IsDecimal(text);
}

bool IsSpaces(std::string_view text) { return !text.empty() && Strip(text, Ends::kLeft).empty(); }

constexpr Function kMethods[] = {
    {"capitalize", "-", [](Call& c) { return c.Keep(Capitalize(c.String(0))); }},
    {"center", "- width fillchar?", Justify<'^'>},
    {"count", "- sub", Count},
    {"endswith", "- suffix", HasAffix<true>},
    {"find", "- sub", Position<false, false>},
    {"format", "- * **", [](Call& c) { return c.Keep(FormatWithBraces(c)); }},
    {"index", "- sub", Position<false, true>},
    {"isalnum", "-", Is<IsAlphanumeric>},
    {"isalpha", "-", Is<IsAlpha>},
    {"isascii", "-", Is<IsAscii>},
    {"isdecimal", "-", Is<IsDecimal>},
    {"isdigit", "-", Is<IsDigits>},
    {"islower", "-", Is<IsLower>},
    {"isnumeric", "-", Is<IsDigits>},
    {"isspace", "-", Is<IsSpaces>},
    {"isupper", "-", Is<IsUpper>},
    {"join", "- iterable", Join},
    {"ljust", "- width fillchar?", Justify<'<'>},
    {"lower", "-", [](Call& c) { return c.Keep(Lower(c.String(0))); }},
    {"lstrip", "- chars?", StripEnds<Ends::kLeft>},
    {"partition", "- sep", Partition<false>},
    {"removeprefix", "- prefix",
     [](Call& c) { return Value::View(absl::StripPrefix(c.String(0), c.String(1))); }},
    {"removesuffix", "- suffix",
     [](Call& c) { return Value::View(absl::StripSuffix(c.String(0), c.String(1))); }},
    {"replace", "- old new count?",
     [](Call& c) { return c.Keep(Replace(c.String(0), c.String(1), c.String(2), c.Int(3, -1))); }},
    {"rfind", "- sub", Position<true, false>},
    {"rindex", "- sub", Position<true, true>},
    {"rjust", "- width fillchar?", Justify<'>'>},
    {"rpartition", "- sep", Partition<true>},
    {"rsplit", "- sep? maxsplit?",
     [](Call& c) {
       return c.MakeStrings(SplitFromRight(c.String(0), c.MaybeString(1), c.Int(2, -1)));
     }},
    {"rstrip", "- chars?", StripEnds<Ends::kRight>},
    {"split", "- sep? maxsplit?",
     [](Call& c) { return c.MakeStrings(Split(c.String(0), c.MaybeString(1), c.Int(2, -1))); }},
    {"splitlines", "- keepends?",
     [](Call& c) { return c.MakeStrings(SplitLines(c.String(0), c.Flag(1))); }},
    {"startswith", "- prefix", HasAffix<false>},
    {"strip", "- chars?", StripEnds<Ends::kBoth>},
    {"title", "-", Title},
    {"upper", "-", [](Call& c) { return c.Keep(Upper(c.String(0))); }},
    {"zfill", "- width", ZeroFill},
};

}  // namespace

std::span<const Function> StringMethods() { return kMethods; }

}  // namespace jinja
