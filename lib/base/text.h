// Putting a user's text safely into URLs, names and messages.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

// Whether it can go into JSON, or a proto's string field, unchanged.
bool IsUtf8(std::string_view bytes);

// As strict as the API server: padded, and with no space but line breaks. A lenient decoder would
// turn a password that someone forgot to encode into other bytes.
std::optional<std::string> DecodeBase64(std::string_view text);

// Percent-encodes all but RFC 3986's unreserved characters. Servers still resolve "." and ".."
// as path segments, so callers refuse those.
std::string UrlEncode(std::string_view text);

// At most `max_bytes`, ending in "..." if it was cut. Never splits a UTF-8 character.
std::string Abbreviate(std::string_view text, size_t max_bytes);

// "a, b, c and 4 more".
std::string ListSome(const std::vector<std::string>& items, size_t most);

// The fewest insertions, deletions and changes of one byte that turn `from` into `to`.
size_t EditDistance(std::string_view from, std::string_view to);

// "1 node", "2 nodes".
std::string Count(size_t count, std::string_view noun);

// "`stem`-`suffix`", with the stem cut so that the result is a valid object name of at most
// `max_length` characters. Only `suffix` keeps two cut names distinct, so derive it from the whole
// stem. Generated names depend on this, so it must never change.
std::string SuffixedName(std::string_view stem, std::string_view suffix, size_t max_length);

}  // namespace lockstep
