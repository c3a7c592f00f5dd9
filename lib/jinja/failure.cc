#include "lib/jinja/failure.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/ascii.h"

namespace jinja {
namespace {

constexpr size_t kLongestName = 100;

// Counts letters that were added, left out, changed or swapped, whatever their case.
size_t Typos(std::string_view a, std::string_view b) {
  const auto same = [&](size_t i, size_t j) {
    return absl::ascii_tolower(a[i - 1]) == absl::ascii_tolower(b[j - 1]);
  };
  std::vector<size_t> older(b.size() + 1), old(b.size() + 1), row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (same(i, j) ? 0 : 1)});
      const bool swapped = i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j);
      if (swapped) row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

}  // namespace

void Throw(Failure::Kind kind, std::string message) {
  throw Failure{.kind = kind, .message = std::move(message)};
}

void Mistyped(std::string_view wanted, Value found) {
  Fail("expected ", wanted, ", but found ", Describe(Defined(found).type()));
}

void TooLarge() { Throw(Failure::Kind::kLimit, "the result is too large"); }

std::string Suggestion(std::string_view misspelt, const std::vector<std::string_view>& known) {
  if (misspelt.size() > kLongestName) return "";
  std::string_view nearest;
  size_t allowed = std::min<size_t>(misspelt.size() / 3, 2);
  for (const std::string_view name : known) {
    const size_t gap =
        std::max(name.size(), misspelt.size()) - std::min(name.size(), misspelt.size());
    if (name == misspelt || gap > allowed) continue;
    const size_t typos = Typos(misspelt, name);
    if (typos > allowed || (typos == allowed && !nearest.empty())) continue;
    nearest = name;
    allowed = typos;
  }
  return nearest.empty() ? "" : absl::StrCat("; did you mean ", nearest, "?");
}

std::string_view Short(std::string_view name) {
  size_t size = std::min(name.size(), kLongestName);
  while (size < name.size() && (name[size] & 0xC0) == 0x80) --size;
  return name.substr(0, size);
}

}  // namespace jinja
