// What Python knows about letters, on valid UTF-8. The tables are those of RE2 and PCRE2.
#pragma once

#include <string>
#include <string_view>

namespace jinja {

// These fail for the few letters whose other case depends on their neighbours or is several
// letters.
std::string Upper(std::string_view text);
std::string Lower(std::string_view text);
std::string Capitalize(std::string_view text);

// As Python's islower() and so on.
bool IsLower(std::string_view text);
bool IsUpper(std::string_view text);
bool IsAlpha(std::string_view text);
bool IsAlphanumeric(std::string_view text);
bool IsDecimal(std::string_view text);
bool IsPrintable(std::string_view character);

// Whether it has a digit, or anything else that stands for a number, outside ASCII.
bool HasForeignDigit(std::string_view text);

}  // namespace jinja
