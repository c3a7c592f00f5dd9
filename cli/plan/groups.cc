#include "cli/plan/groups.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace lockstep::cli {
namespace {

std::string ChangedLines(const NodeDiff& diff) {
  std::string text;
  for (const FileDiff& file : diff.files) {
    absl::StrAppend(&text, file.name, "\n");
    for (const std::string& line : file.lines) {
      if (!line.starts_with(' ') && !line.starts_with('@')) absl::StrAppend(&text, line, "\n");
    }
  }
  return text;
}

std::string FirstWords(const NodeDiff& diff, const std::string& changed_lines) {
  std::string words = absl::StrCat(static_cast<int>(diff.change));
  for (const FileDiff& file : diff.files) absl::StrAppend(&words, "\n", file.name);
  const std::string text = absl::StrReplaceAll(changed_lines, {{diff.node, ""}});
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    const auto ends_word = [](char c) { return !absl::ascii_isalpha(c) && c != '_'; };
    const size_t start = std::min(line.find_first_not_of("+- "), line.size());
    words.append(line.begin(), std::find_if(line.begin() + start, line.end(), ends_word)) += '\n';
  }
  return words;
}

bool BeginsWithWord(std::string_view text, std::string_view word) {
  return text.starts_with(word) &&
         (text.size() == word.size() || !absl::ascii_isalnum(text[word.size()]));
}

// A text counts as a variable only where the other node has its own value of that variable. So
// "workers = 4" equals itself even on a node in rack 4.
bool HaveSameShape(std::string_view a, const StringMap& of_a, std::string_view b,
                   const StringMap& of_b) {
  using Pair = std::pair<std::string_view, std::string_view>;
  std::vector<Pair> pairs;
  for (const auto& [name, value] : of_a) {
    const auto other = of_b.find(name);
    if (other == of_b.end() || value.empty() || other->second.empty()) continue;
    if (value != other->second) pairs.emplace_back(value, other->second);
  }
  std::ranges::sort(pairs, std::greater(), [](const Pair& pair) { return pair.first.size(); });
  while (!a.empty() && !b.empty()) {
    const auto variable = std::ranges::find_if(pairs, [&](const Pair& pair) {
      return BeginsWithWord(a, pair.first) && BeginsWithWord(b, pair.second);
    });
    if (variable == pairs.end() && a.front() != b.front()) return false;
    a.remove_prefix(variable == pairs.end() ? 1 : variable->first.size());
    b.remove_prefix(variable == pairs.end() ? 1 : variable->second.size());
  }
  return a.empty() && b.empty();
}

}  // namespace

void Groups::Add(NodeDiff diff) {
  std::string lines = ChangedLines(diff);
  std::vector<Variant>& variants = variants_[FirstWords(diff, lines)];
  for (Variant& variant : variants) {
    if (variant.group.varies || variant.changed_lines == lines ||
        HaveSameShape(variant.changed_lines, variant.variables, lines, diff.variables)) {
      return variant.group.nodes.push_back(std::move(diff.node));
    }
  }
  variants.push_back({.group = {diff.change, {diff.node}, std::move(diff.files)},
                      .changed_lines = std::move(lines),
                      .variables = std::move(diff.variables)});
  if (variants.size() <= kMostVariants) return;
  Group& all = variants.front().group;
  for (; variants.size() > 1; variants.pop_back()) {
    std::ranges::move(variants.back().group.nodes, std::back_inserter(all.nodes));
  }
  std::ranges::sort(all.nodes);
  all.varies = true;
}

std::vector<Group> Groups::Finish() && {
  std::vector<Group> groups;
  for (auto& [words, variants] : variants_) {
    for (Variant& variant : variants) groups.push_back(std::move(variant.group));
  }
  std::ranges::sort(groups, [](const Group& a, const Group& b) {
    return a.nodes.size() == b.nodes.size() ? a.nodes < b.nodes : a.nodes.size() > b.nodes.size();
  });
  return groups;
}

}  // namespace lockstep::cli
