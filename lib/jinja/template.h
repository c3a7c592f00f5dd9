// Jinja2 templates, rendered to the bytes that Ansible's template module would write.
//
// What is not supported is refused by name. A template cannot read a file, the clock or a random
// source, its work is counted, and no error quotes a value.
//
// Text passes through lexer.h and parser.h into the tree of syntax.h, which evaluator.h runs over
// the values of value.h. function.h leads to the filters, tests and methods. Inside the library an
// error is a thrown Failure; none leaves it.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/jinja/settings.h"

namespace jinja {

struct Source;

// A parsed template, with the partials that it can reach. Thread-safe.
//
// Errors are INVALID_ARGUMENT, with a line for each of the first kMaxErrors, as
// "NAME:LINE: what is wrong (column N)".
class Template {
 public:
  // A variable is the member of the first of `variables` that has it. Takes its work out of
  // `budget`, in which a step counts 32 and a byte that a function reads or writes counts 1.
  absl::StatusOr<std::string> Render(std::span<const nlohmann::json* const> variables,
                                     int64_t& budget, KeyOrder order = KeyOrder::kSorted) const;

  // The dotted paths that it and its partials name. `a['b'].c` is "a.b.c", and `a[key].c` is "a"
  // and "key".
  std::set<std::string> Variables() const;

 private:
  friend class Environment;
  friend class Evaluator;

  std::vector<const Source*> Sources() const;

  std::shared_ptr<const Settings> settings_;
  std::shared_ptr<const Source> main_;
  std::map<std::string_view, std::shared_ptr<const Source>> partials_;
  // Also of those that it cannot reach, for suggestions.
  std::shared_ptr<const std::vector<std::string>> partial_names_;
};

// Parses templates that share settings and partials. Not thread-safe. Its templates outlive it.
class Environment {
 public:
  // From name to text. The text must outlive the environment.
  using Partials = std::map<std::string_view, std::string_view>;

  explicit Environment(Settings settings, Partials partials = {});

  // A partial is parsed when a template can reach it, and its errors are then that template's.
  absl::StatusOr<Template> Parse(std::string_view name, std::string_view text);

 private:
  std::shared_ptr<const Settings> settings_;
  Partials partials_;
  std::shared_ptr<const std::vector<std::string>> partial_names_;
  // A partial takes its white space rules from the template that includes it.
  std::map<std::pair<std::string_view, Spacing>, std::shared_ptr<const Source>> parsed_;
};

// The names and strings inside a template's tags. However a template comes by a map, a key that it
// spells out is among them. It needs no valid template.
std::set<std::string> Words(std::string_view text, Dialect dialect);

}  // namespace jinja
