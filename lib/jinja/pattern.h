// Python's regular expressions, run by PCRE2. Each step of a match is charged to the runtime, so a
// pattern that backtracks without end uses up the budget. What the two read differently is
// translated or refused.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/jinja/runtime.h"

struct pcre2_real_code_8;
struct pcre2_real_match_data_8;
struct pcre2_real_match_context_8;

namespace jinja {

class Pattern {
 public:
  struct Options {
    bool ignore_case = false;
    bool multiline = false;
    bool from_start = false;
    bool to_end = false;
  };

  // The whole match, and then each group. A group that took no part is nothing.
  using Match = std::vector<std::optional<std::string_view>>;

  Pattern(Runtime& runtime, std::string_view pattern, Options options);

  // As re.finditer(), but stops after `most`, unless that is 0.
  std::vector<Match> Matches(std::string_view text, size_t most = 0);
  // As re.sub(), of these matches in `text`.
  std::string Replace(std::string_view text, const std::vector<Match>& matches,
                      std::string_view replacement) const;
  // From a group's name or number. Fails if there is no such group.
  size_t Group(std::string_view reference) const;

 private:
  struct Free {
    void operator()(pcre2_real_code_8* code) const;
    void operator()(pcre2_real_match_data_8* data) const;
    void operator()(pcre2_real_match_context_8* context) const;
  };

  std::string Translate(std::string_view pattern);
  std::string Expand(std::string_view replacement, const Match& match) const;

  Runtime& runtime_;
  std::unique_ptr<pcre2_real_code_8, Free> code_;
  size_t groups_ = 0;
  // One step can read this many characters and then fail, without showing that it did.
  size_t longest_repeat_ = 0;
  bool has_back_reference_ = false;
  bool has_classes_ = false;
};

}  // namespace jinja
