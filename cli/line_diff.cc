#include "cli/line_diff.h"

#include <algorithm>
#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace lockstep::cli {
namespace {

using Lines = std::span<const std::string_view>;

constexpr int kMostChanges = 1000;
constexpr size_t kContext = 3;

// Each keeps its line break, so a last line without one differs from the same line with one.
std::vector<std::string_view> Split(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1));
    text.remove_prefix(lines.back().size());
  }
  return lines;
}

// Myers' algorithm. The result has ' ', '-' or '+' for each line that is kept, removed or added.
std::string EditScript(Lines before, Lines after) {
  const int n = static_cast<int>(before.size());
  const int m = static_cast<int>(after.size());
  // reach[d][i] is how many lines of `before` are dealt with by d changes, of which i are removals.
  std::vector<std::vector<int>> reach;
  const auto ends_by_adding = [&](int d, int i) {
    return i == 0 || (i < d && reach[d - 1][i - 1] < reach[d - 1][i]);
  };
  const auto start_of = [&](int d, int i) {
    if (d == 0) return 0;
    return ends_by_adding(d, i) ? reach[d - 1][i] : reach[d - 1][i - 1] + 1;
  };
  const auto trace_back = [&](int d, int i) {
    std::string script;
    for (; d >= 0; --d) {
      script.append(reach[d][i] - start_of(d, i), ' ');
      if (d == 0) break;
      script += ends_by_adding(d, i) ? '+' : '-';
      if (script.back() == '-') --i;
    }
    std::ranges::reverse(script);
    return script;
  };
  for (int d = 0; d <= kMostChanges && n > 0 && m > 0; ++d) {
    reach.emplace_back(d + 1);
    for (int i = 0; i <= d; ++i) {
      int x = start_of(d, i);
      int y = x - i + (d - i);
      for (; x < n && y < m && before[x] == after[y]; ++y) ++x;
      reach[d][i] = x;
      if (x == n && y == m) return trace_back(d, i);
    }
  }
  return std::string(n, '-') + std::string(m, '+');
}

std::string WholeScript(Lines before, Lines after) {
  const size_t head = std::ranges::mismatch(before, after).in1 - before.begin();
  before = before.subspan(head);
  after = after.subspan(head);
  const size_t tail =
      std::mismatch(before.rbegin(), before.rend(), after.rbegin(), after.rend()).first -
      before.rbegin();
  return std::string(head, ' ') +
         EditScript(before.first(before.size() - tail), after.first(after.size() - tail)) +
         std::string(tail, ' ');
}

std::string Range(size_t lines_before, size_t count) {
  if (count == 1) return absl::StrCat(lines_before + 1);
  return absl::StrCat(count == 0 ? lines_before : lines_before + 1, ",", count);
}

}  // namespace

std::vector<std::string> UnifiedDiff(std::string_view before, std::string_view after) {
  const std::vector<std::string_view> old_lines = Split(before);
  const std::vector<std::string_view> new_lines = Split(after);
  const std::string script = WholeScript(old_lines, new_lines);
  const auto next_change = [&](size_t from) { return script.find_first_not_of(' ', from); };

  std::vector<std::string> diff;
  size_t old_line = 0;
  size_t new_line = 0;
  for (size_t done = 0; next_change(done) != std::string::npos;) {
    size_t last = next_change(done);
    const size_t begin = last - std::min(last, kContext);
    while (next_change(last + 1) <= last + 1 + 2 * kContext) last = next_change(last + 1);
    const std::string_view hunk =
        std::string_view(script).substr(begin, last + 1 + kContext - begin);
    old_line += begin - done;
    new_line += begin - done;
    diff.push_back(
        absl::StrCat("@@ -", Range(old_line, hunk.size() - std::ranges::count(hunk, '+')), " +",
                     Range(new_line, hunk.size() - std::ranges::count(hunk, '-')), " @@"));
    for (const char mark : hunk) {
      const std::string_view line = mark == '+' ? new_lines[new_line] : old_lines[old_line];
      diff.push_back(mark + std::string(absl::StripSuffix(line, "\n")));
      if (!line.ends_with('\n')) diff.emplace_back("\\ No newline at end of file");
      if (mark != '+') ++old_line;
      if (mark != '-') ++new_line;
    }
    done = begin + hunk.size();
  }
  return diff;
}

}  // namespace lockstep::cli
