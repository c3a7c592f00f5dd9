#include "lib/jinja/lexer.h"

#include <charconv>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "lib/jinja/failure.h"
#include "lib/jinja/literal.h"
#include "lib/jinja/runtime.h"
#include "lib/jinja/text.h"

namespace jinja {
namespace {

constexpr std::string_view kHeader = "#jinja2:";
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

bool IsNameCharacter(char c) { return absl::ascii_isalnum(c) || c == '_'; }

char At(std::string_view text, size_t at) { return at < text.size() ? text[at] : '\0'; }

size_t FindOpening(std::string_view text, size_t from = 0) {
  size_t at = text.find('{', from);
  while (at != kNowhere && std::string_view("{%#").find(At(text, at + 1)) == kNowhere) {
    at = text.find('{', at + 1);
  }
  return at;
}

// Removes spaces and tabs from the end, if nothing else is on that line of `text`.
std::string_view WithoutIndentation(std::string_view text) {
  const size_t last = text.find_last_not_of(" \t");
  const bool is_indentation = last == kNowhere || text[last] == '\n' || text[last] == '\r';
  return is_indentation ? text.substr(0, last + 1) : text;
}

}  // namespace

Lexer::Lexer(Source& source, std::string_view text, const Settings& settings,
             std::optional<Spacing> inherited)
    : source_(source), settings_(settings) {
  const bool has_header = !inherited && text.starts_with(kHeader);
  // Ansible does not render a template that has no tags, so its line ends stay as they are.
  const bool verbatim =
      settings.plain() || (!inherited && !has_header && FindOpening(text) == kNowhere);
  if (settings.plain()) absl::ConsumePrefix(&text, kByteOrderMark);
  source.text =
      verbatim ? std::string(text) : absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}});
  source.spacing = verbatim ? Spacing{.trim_blocks = false, .keep_trailing_newline = true}
                            : inherited.value_or(Spacing());
  if (!verbatim) source.final_newlines = text.size() - (text.find_last_not_of('\n') + 1);

  rest_ = source.text;
  if (has_header) ReadHeader();
  if (!source.spacing.keep_trailing_newline) absl::ConsumeSuffix(&rest_, "\n");
  if (const size_t at = rest_.rfind("#}"); at != kNowhere) last_comment_end_ = &rest_[at];
}

void Lexer::ReadHeader() {
  if (settings_.plain()) {
    return Report(rest_, AmbiguityMessage(settings_, "a first line \"#jinja2:\"", "remove it"));
  }
  const size_t end = rest_.find('\n');
  if (end == kNowhere) return Report(rest_, "the \"#jinja2:\" line has no end");
  const std::string_view options = rest_.substr(kHeader.size(), end - kHeader.size());
  for (const std::string_view option : absl::StrSplit(options, ',')) {
    const std::pair<std::string_view, std::string_view> parts =
        absl::StrSplit(option, absl::MaxSplits(':', 1));
    const std::string_view name = absl::StripAsciiWhitespace(parts.first);
    const std::string_view value = absl::StripAsciiWhitespace(parts.second);
    Spacing& spacing = source_.spacing;
    bool* const flag = name == "trim_blocks"             ? &spacing.trim_blocks
                       : name == "lstrip_blocks"         ? &spacing.lstrip_blocks
                       : name == "keep_trailing_newline" ? &spacing.keep_trailing_newline
                                                         : nullptr;
    if (flag == nullptr) {
      Report(option, absl::StrCat("the option \"", Short(name), "\" is not supported"));
    } else if (value != "True" && value != "False") {
      Report(option, absl::StrCat(name, " must be True or False"));
    } else {
      *flag = value == "True";
    }
  }
  rest_.remove_prefix(end + 1);
}

Piece Lexer::Next() {
  while (!rest_.empty() && source_.problems.size() <= kMaxErrors) {
    std::string_view text;
    if (const size_t tag = FindTag(); tag > 0) {
      text = TakeTextBefore(tag);
    } else if (rest_.starts_with("{#")) {
      SkipComment();
    } else if (const size_t end = EndOfKeyword(0, "raw"); end != kNowhere) {
      text = TakeRaw(end);
    } else {
      return TakeTag();
    }
    if (!text.empty()) return {Piece::Kind::kText, text};
  }
  return {Piece::Kind::kEnd, rest_};
}

// The offset of the next tag or comment, or of the end.
size_t Lexer::FindTag() {
  size_t at = FindOpening(rest_);
  for (; settings_.plain() && at != kNowhere; at = FindOpening(rest_, at + 1)) {
    if (rest_[at + 1] != '#') break;
    const bool is_closed = last_comment_end_ != nullptr && last_comment_end_ > &rest_[at + 1];
    const bool is_shell_length = at > 0 && rest_[at - 1] == '$' &&
                                 (IsNameCharacter(At(rest_, at + 2)) ||
                                  std::string_view("@*}").find(At(rest_, at + 2)) != kNowhere);
    if (is_closed && !is_shell_length) break;
  }
  return std::min(at, rest_.size());
}

std::string_view Lexer::TakeTextBefore(size_t tag) {
  const std::string_view text = rest_.substr(0, tag);
  rest_.remove_prefix(tag);
  if (At(rest_, 2) == '-') {
    return settings_.plain() ? WithoutIndentation(text) : Strip(text, Ends::kRight);
  }
  const bool before_block = !rest_.empty() && rest_[1] != '{' && At(rest_, 2) != '+';
  if (!before_block || !source_.spacing.lstrip_blocks) return text;
  const size_t line = text.rfind('\n') + 1;
  const bool begins_line =
      line > 0 || text.data() == source_.text.data() || text.data()[-1] == '\n';
  return begins_line && Strip(text.substr(line), Ends::kLeft).empty() ? text.substr(0, line) : text;
}

// Takes `close`, with any sign before it and the white space that goes with it.
bool Lexer::TakeClose(std::string_view close) {
  const bool of_block = close != "}}";
  const char sign = At(rest_, 0);
  const bool has_sign = sign == '-' || (sign == '+' && of_block);
  if (!rest_.substr(has_sign ? 1 : 0).starts_with(close)) return false;
  rest_.remove_prefix(close.size() + (has_sign ? 1 : 0));
  if (sign == '-' && settings_.plain()) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  } else if (sign == '-') {
    rest_ = Strip(rest_, Ends::kLeft);
  } else if (!has_sign && of_block && source_.spacing.trim_blocks) {
    absl::ConsumePrefix(&rest_, "\n");
  }
  return true;
}

void Lexer::SkipComment() {
  if (settings_.plain()) {
    Report(rest_, AmbiguityMessage(settings_, "{# ... #}",
                                   R"(remove the comment, or write {{ "{#" }} to print it)"));
  }
  const size_t body = At(rest_, 2) == '-' || At(rest_, 2) == '+' ? 3 : 2;
  const size_t end = Find(rest_, "#}", body);
  if (end == kNowhere) {
    Report(rest_, R"(the comment is not closed; write {{ "{#" }} to print these characters)");
    return rest_.remove_prefix(rest_.size());
  }
  const bool has_sign = end > body && (rest_[end - 1] == '-' || rest_[end - 1] == '+');
  rest_.remove_prefix(has_sign ? end - 1 : end);
  TakeClose("#}");
}

// If the statement at `tag` is only `keyword`, the offset of what closes it.
size_t Lexer::EndOfKeyword(size_t tag, std::string_view keyword) const {
  std::string_view text = rest_.substr(tag);
  if (!absl::ConsumePrefix(&text, "{%")) return kNowhere;
  if (text.starts_with('-') || text.starts_with('+')) text.remove_prefix(1);
  text = Strip(text, Ends::kLeft);
  if (!absl::ConsumePrefix(&text, keyword)) return kNowhere;
  text = Strip(text, Ends::kLeft);
  const bool closes = text.starts_with("%}") || text.starts_with("-%}") ||
                      (text.starts_with("+%}") && keyword != "raw");
  return closes ? rest_.size() - text.size() : kNowhere;
}

std::string_view Lexer::TakeRaw(size_t after_keyword) {
  const std::string_view opening = rest_;
  rest_.remove_prefix(after_keyword);
  // trim_blocks does not apply to this tag.
  if (!absl::ConsumePrefix(&rest_, "%}")) TakeClose("%}");
  for (size_t tag = Find(rest_, "{%"); tag != kNowhere; tag = Find(rest_, "{%", tag + 1)) {
    const size_t end = EndOfKeyword(tag, "endraw");
    if (end == kNowhere) continue;
    const std::string_view text = TakeTextBefore(tag);
    rest_.remove_prefix(end - tag);
    TakeClose("%}");
    return text;
  }
  Report(opening, "raw has no endraw");
  rest_.remove_prefix(rest_.size());
  return {};
}

Piece Lexer::TakeTag() {
  const bool prints = rest_[1] == '{';
  const std::string_view close = prints ? "}}" : "%}";
  Piece tag{prints ? Piece::Kind::kExpression : Piece::Kind::kStatement, rest_.substr(0, 2)};
  rest_.remove_prefix(At(rest_, 2) == '-' || At(rest_, 2) == '+' ? 3 : 2);
  brackets_ = 0;
  std::string_view here;
  try {
    for (size_t dots = 0;;) {
      here = rest_ = Strip(rest_, Ends::kLeft);
      if (brackets_ == 0 && TakeClose(close)) break;
      if (rest_.empty() || (!prints && rest_.starts_with(close))) {
        here = tag.text;
        Fail(brackets_ > 0 ? "a bracket is not closed" : "the tag is not closed");
      }
      tag.tokens.push_back(TakeToken(tag.tokens));
      if (tag.tokens.back().text == ".") ++dots;
      if (dots > kMaxTokensInTag || tag.tokens.size() > kMaxTokensInTag + 2 * dots) {
        Fail("the expression is too long");
      }
    }
  } catch (const Failure& failure) {
    Report(here, failure.message);
    tag.broken = true;
    rest_.remove_prefix(std::min(Find(rest_, close), rest_.size()));
    TakeClose(close);
  }
  tag.tokens.push_back({Token::Kind::kEnd, here.substr(0, 0)});
  return tag;
}

Token Lexer::TakeToken(const std::vector<Token>& before) {
  const std::string_view previous = before.empty() ? "" : before.back().text;
  const char first = rest_[0];
  if (first == '"' || first == '\'') return TakeString();
  const bool is_key = settings_.plain() && previous == ".";
  if (absl::ascii_isdigit(first) && !is_key) return TakeNumber(/*whole=*/previous == ".");
  if (IsNameCharacter(first)) return TakeName(settings_.plain() && previous != "|");

  for (const std::string_view pair : {"==", "!=", "<=", ">=", "//", "**"}) {
    if (rest_.starts_with(pair)) return Take(Token::Kind::kSymbol, 2);
  }
  if (first == '(' || first == '[' || first == '{') {
    ++brackets_;
  } else if (first == ')' || first == ']' || first == '}') {
    if (brackets_ == 0) Fail("this bracket was not opened");
    // Most likely the tag ends here, and what was opened was something else.
    if (rest_.starts_with("}}") && std::ranges::count(before, "{", &Token::text) == 0) {
      Fail("a bracket is not closed");
    }
    --brackets_;
  } else if (std::string_view("+-*/%~^<>=.,:|").find(first) == kNowhere) {
    Fail("this character has no meaning in a tag");
  }
  return Take(Token::Kind::kSymbol, 1);
}

Token Lexer::TakeName(bool with_dashes) {
  const auto belongs = [&](size_t at) {
    const std::string_view text = rest_.substr(at);
    if (!with_dashes || text.starts_with("-}}") || text.starts_with("-%}")) {
      return IsNameCharacter(text[0]);
    }
    return IsNameCharacter(text[0]) || text[0] == '-' || text[0] == '/';
  };
  size_t size = 1;
  while (size < rest_.size() && belongs(size)) ++size;
  return Take(Token::Kind::kName, size);
}

// After a dot, as in `a.0.1`, a number is `whole`.
Token Lexer::TakeNumber(bool whole) {
  size_t size = 0;
  const auto digit_at = [&](size_t at) { return absl::ascii_isdigit(At(rest_, at)); };
  const auto take_digits = [&](size_t from) {
    for (size = from; digit_at(size) || (At(rest_, size) == '_' && digit_at(size + 1));) ++size;
  };
  take_digits(0);
  if (size == 1 && rest_[0] == '0' && std::string_view("xXoObB").find(At(rest_, 1)) != kNowhere) {
    while (IsNameCharacter(At(rest_, size))) ++size;
    whole = true;
  }
  const size_t integer_size = size;
  if (!whole && At(rest_, size) == '.' && digit_at(size + 1)) take_digits(size + 1);
  if (!whole && absl::ascii_tolower(At(rest_, size)) == 'e') {
    const size_t exponent =
        size + (At(rest_, size + 1) == '-' || At(rest_, size + 1) == '+' ? 2 : 1);
    if (digit_at(exponent)) take_digits(exponent);
  }
  const std::string_view text = rest_.substr(0, size);
  const std::optional<Value> number = size == integer_size ? ParseInt(text, 0) : ParseFloat(text);
  if (!number) Fail("the number is not valid");
  return Take(Token::Kind::kLiteral, size, *number);
}

Token Lexer::TakeString() {
  size_t end = 1;
  while (end < rest_.size() && rest_[end] != rest_[0]) end += rest_[end] == '\\' ? 2 : 1;
  if (end >= rest_.size()) Fail("the string is not closed");
  std::string_view text = rest_.substr(1, end - 1);
  if (text.find('\\') != kNowhere) {
    const bool as_json = settings_.plain() && rest_[0] == '"';
    text = source_.strings.emplace_back(Unescape(text, as_json));
  }
  return Take(Token::Kind::kLiteral, end + 1, Value::View(text));
}

Token Lexer::Take(Token::Kind kind, size_t size, Value literal) {
  const Token token{kind, rest_.substr(0, size), literal};
  rest_.remove_prefix(size);
  return token;
}

void Lexer::Report(std::string_view at, std::string message) {
  const char* const start = at.data();
  source_.problems.push_back({start, std::move(message)});
}

namespace {

// Takes the white space, the sign and the case from a number's text.
struct Numeral {
  explicit Numeral(std::string_view text) {
    if (HasForeignDigit(text)) Unsupported("a digit outside ASCII");
    text = Strip(text, Ends::kBoth);
    negative = text.starts_with('-');
    if (negative || text.starts_with('+')) text.remove_prefix(1);
    digits = absl::AsciiStrToLower(text);
  }

  // False if one is not between two digits.
  bool DropUnderscores(bool (*is_digit)(unsigned char)) {
    for (size_t at = digits.find('_'); at != kNowhere; at = digits.find('_', at + 1)) {
      if (at == 0 || !is_digit(digits[at - 1]) || !is_digit(digits[at + 1])) return false;
    }
    std::erase(digits, '_');
    return !digits.empty();
  }

  bool negative;
  std::string digits;
};

// Takes from `least` to `most` digits off the front of `text`.
char32_t TakeCode(std::string_view& text, int base, size_t least, size_t most) {
  uint32_t code = 0;
  const std::string_view digits = text.substr(0, most);
  const size_t size =
      std::from_chars(digits.begin(), digits.end(), code, base).ptr - digits.begin();
  if (size < least) Fail("an escape in the string lacks digits");
  text.remove_prefix(size);
  return code;
}

}  // namespace

std::optional<Value> ParseInt(std::string_view text, int64_t base) {
  Numeral numeral(text);
  std::string& digits = numeral.digits;
  for (const auto& [prefix, its_base] : {std::pair{"0x", 16}, {"0o", 8}, {"0b", 2}}) {
    if ((base != 0 && base != its_base) || !digits.starts_with(prefix)) continue;
    digits.erase(0, digits[2] == '_' ? 3 : 2);
    base = its_base;
    break;
  }
  if (base == 0 && digits.starts_with('0') && digits.find_first_not_of("0_") != kNowhere) return {};
  if (base == 0) base = 10;
  if (base < 2 || base > 36 || !numeral.DropUnderscores(absl::ascii_isalnum)) return {};
  if (digits[0] == '-') return {};
  if (numeral.negative) digits.insert(0, "-");
  int64_t number = 0;
  const char* const last = digits.data() + digits.size();
  const auto [end, error] = std::from_chars(digits.data(), last, number, static_cast<int>(base));
  if (end != last) return {};
  if (error != std::errc()) Unsupported("an integer of more than 63 bits");
  return number;
}

std::optional<Value> ParseFloat(std::string_view text) {
  Numeral numeral(text);
  const std::string& digits = numeral.digits;
  if (digits == "nan" || digits == "inf" || digits == "infinity") return Finite(NAN);
  double number = 0;
  const bool valid = numeral.DropUnderscores(absl::ascii_isdigit) &&
                     digits.find_first_not_of("0123456789.e+-") == kNowhere && digits[0] != '-' &&
                     digits[0] != '+' && absl::SimpleAtod(digits, &number);
  if (!valid) return {};
  return Finite(numeral.negative ? -number : number);
}

Value Finite(double number) {
  if (!std::isfinite(number)) Unsupported("a number that is not finite");
  return number;
}

Value Truncate(double number) {
  if (!(std::abs(number) < 0x1p63)) Unsupported("an integer of more than 63 bits");
  return static_cast<int64_t>(number);
}

std::string Unescape(std::string_view text, bool as_json) {
  constexpr std::string_view kLetters = "abfnrtv\\'\"";
  constexpr std::string_view kMeanings = "\a\b\f\n\r\t\v\\'\"";
  std::string result;
  for (size_t at = 0; (at = text.find('\\')) != kNowhere;) {
    result += text.substr(0, at);
    text.remove_prefix(at + 1);
    const char letter = text[0];
    if (letter >= '0' && letter <= '7') {
      result += Encode(TakeCode(text, 8, 1, 3));
      continue;
    }
    text.remove_prefix(1);
    if (const size_t known = kLetters.find(letter); known != kNowhere) {
      result += kMeanings[known];
    } else if (letter == 'x' || letter == 'u' || letter == 'U') {
      const size_t size = letter == 'x' ? 2 : letter == 'u' ? 4 : 8;
      char32_t code = TakeCode(text, 16, size, size);
      if (as_json && code >= 0xD800 && code < 0xDC00 && absl::ConsumePrefix(&text, "\\u")) {
        code = 0x10000 + ((code & 0x3FF) << 10) + (TakeCode(text, 16, 4, 4) & 0x3FF);
      }
      result += Encode(code);
    } else if (letter == 'N' || !absl::ascii_isascii(letter)) {
      Unsupported("\\N, or a backslash before a character outside ASCII,");
    } else if (letter != '\n') {
      if (!as_json || letter != '/') result += '\\';
      result += letter;
    }
  }
  return result += text;
}

}  // namespace jinja
