// Cuts a template into text and tags, and a tag into tokens. It applies the white space rules, and
// deals with comments and `raw`, so the parser sees none of those.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "lib/jinja/syntax.h"

namespace jinja {

struct Token {
  enum class Kind { kName, kLiteral, kSymbol, kEnd };

  Kind kind = Kind::kEnd;
  std::string_view text;
  Value literal = {};
};

struct Piece {
  enum class Kind { kText, kExpression, kStatement, kEnd };

  Kind kind = Kind::kEnd;
  // The text, or the braces that open the tag.
  std::string_view text;
  // Of a tag. The last is a kEnd.
  std::vector<Token> tokens = {};
  // The lexer has reported an error in this tag, and the tokens stop short of it.
  bool broken = false;
};

// Adds errors to the source's problems, and goes on after them.
class Lexer {
 public:
  // Gives `source` its text. A partial has the `inherited` spacing, and no "#jinja2:" line.
  Lexer(Source& source, std::string_view text, const Settings& settings,
        std::optional<Spacing> inherited);

  Piece Next();

 private:
  void ReadHeader();

  size_t FindTag();
  std::string_view TakeTextBefore(size_t tag);
  bool TakeClose(std::string_view close);
  void SkipComment();
  size_t EndOfKeyword(size_t tag, std::string_view keyword) const;
  std::string_view TakeRaw(size_t after_keyword);
  Piece TakeTag();

  Token TakeToken(const std::vector<Token>& before);
  Token TakeName(bool with_dashes);
  Token TakeNumber(bool whole);
  Token TakeString();
  Token Take(Token::Kind kind, size_t size, Value literal = {});

  void Report(std::string_view at, std::string message);

  Source& source_;
  const Settings& settings_;
  // What is still to be read.
  std::string_view rest_;
  // The brackets that are open in the current tag.
  int brackets_ = 0;
  // Where the last "#}" is, or null.
  const char* last_comment_end_ = nullptr;
};

}  // namespace jinja
