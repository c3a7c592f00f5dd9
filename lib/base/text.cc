#include "lib/base/text.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "utf8_validity.h"

namespace lockstep {

bool IsUtf8(std::string_view bytes) { return utf8_range::IsStructurallyValid(bytes); }

std::optional<std::string> DecodeBase64(std::string_view text) {
  const std::string digits = absl::StrReplaceAll(text, {{"\r", ""}, {"\n", ""}});
  const auto is_allowed = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("+/=", c);
  };
  std::string bytes;
  if (digits.size() % 4 != 0 || !std::ranges::all_of(digits, is_allowed) ||
      !absl::Base64Unescape(digits, &bytes)) {
    return std::nullopt;
  }
  return bytes;
}

std::string UrlEncode(std::string_view text) {
  std::string encoded;
  for (const char c : text) {
    if (absl::ascii_isalnum(c) || c == '-' || c == '.' || c == '_' || c == '~') {
      encoded += c;
    } else {
      absl::StrAppendFormat(&encoded, "%%%02X", static_cast<unsigned char>(c));
    }
  }
  return encoded;
}

std::string Abbreviate(std::string_view text, size_t max_bytes) {
  if (text.size() <= max_bytes) return std::string(text);
  size_t end = std::max<size_t>(max_bytes, 3) - 3;
  while (end > 0 && (text[end] & 0xC0) == 0x80) --end;
  return absl::StrCat(text.substr(0, end), "...");
}

std::string ListSome(const std::vector<std::string>& items, size_t most) {
  if (items.size() <= most) return absl::StrJoin(items, ", ");
  return absl::StrCat(absl::StrJoin(absl::MakeConstSpan(items).first(most), ", "), " and ",
                      items.size() - most, " more");
}

size_t EditDistance(std::string_view from, std::string_view to) {
  // The distances from the part of `from` that has been read to each prefix of `to`.
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t changed = diagonal + (c == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({changed, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

std::string Count(size_t count, std::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string SuffixedName(std::string_view stem, std::string_view suffix, size_t max_length) {
  stem = stem.substr(0, max_length - suffix.size() - 1);
  while (!stem.empty() && !absl::ascii_isalnum(stem.back())) stem.remove_suffix(1);
  return stem.empty() ? std::string(suffix) : absl::StrCat(stem, "-", suffix);
}

}  // namespace lockstep
