// Python's string operations, on valid UTF-8. Each takes time in proportion to its input. What is
// known about letters comes from the tables of RE2 and PCRE2.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace jinja {

inline constexpr size_t kNowhere = std::string_view::npos;

bool IsAscii(std::string_view text);

// The first or last character. REQUIRES: `text` is not empty.
std::string_view Front(std::string_view text);
std::string_view Back(std::string_view text);
char32_t CodePoint(std::string_view character);
std::string Encode(char32_t code_point);

std::vector<std::string_view> Characters(std::string_view text);
size_t CountCharacters(std::string_view text);
// The first `count` characters.
std::string_view Prefix(std::string_view text, size_t count);

// These give offsets in bytes.
size_t Find(std::string_view text, std::string_view part, size_t from = 0);
size_t FindLast(std::string_view text, std::string_view part);

bool IsSpace(std::string_view character);

enum class Ends { kLeft, kRight, kBoth };
// Removes any of `characters`, or by default white space.
std::string_view Strip(std::string_view text, Ends ends,
                       std::optional<std::string_view> characters = std::nullopt);

// At `separator`, or by default at runs of white space. A negative `most` allows any number of
// cuts. SplitFromRight() makes them from the end.
std::vector<std::string_view> Split(std::string_view text,
                                    std::optional<std::string_view> separator, int64_t most = -1);
std::vector<std::string_view> SplitFromRight(std::string_view text,
                                             std::optional<std::string_view> separator,
                                             int64_t most);
std::vector<std::string_view> SplitLines(std::string_view text, bool keep_ends = false);

std::string Replace(std::string_view text, std::string_view old, std::string_view with,
                    int64_t most = -1);
std::string Repeat(std::string_view text, int64_t times);

// To `width` characters. `align` is '<', '>' or '^'.
std::string Pad(std::string_view text, int64_t width, char align, std::string_view fill = " ");
// As Pad(), but where the halves are uneven it chooses as Python's center() does.
std::string Center(std::string_view text, int64_t width, std::string_view fill = " ");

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
