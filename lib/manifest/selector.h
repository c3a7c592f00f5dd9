// Label selectors in their three spellings: kubectl's text, LabelSelector, and a node selector
// term. Errors are INVALID_ARGUMENT.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/base/json.h"

namespace lockstep::manifest {

struct Requirement {
  enum class Operator { kIn, kNotIn, kExists, kDoesNotExist, kGt, kLt };

  // `value` is null where the label is absent.
  bool Admits(const std::string* value) const;
  // As kubectl spells it.
  std::string ToString() const;

  std::string key;
  Operator op = Operator::kExists;
  std::vector<std::string> values;
};

// All must hold. An empty selector matches everything.
using Selector = std::vector<Requirement>;

// Null if the labels match. `Labels` is any map of strings.
template <typename Labels>
const Requirement* FirstUnmet(const Selector& selector, const Labels& labels) {
  for (const Requirement& requirement : selector) {
    const auto label = labels.find(requirement.key);
    if (!requirement.Admits(label == labels.end() ? nullptr : &label->second)) return &requirement;
  }
  return nullptr;
}

// "a=b,c!=d,e in (f,g),h notin (i),j,!k,l>1".
absl::StatusOr<Selector> ParseSelector(std::string_view text);

// A map of labels that must be equal.
absl::StatusOr<Selector> SelectorFromLabels(const Json& labels);

// A list of {key, operator, values}.
absl::StatusOr<Selector> SelectorFromExpressions(const Json& expressions);

// A LabelSelector, which has both of those, as matchLabels and matchExpressions.
absl::StatusOr<Selector> SelectorFrom(const Json& label_selector);

}  // namespace lockstep::manifest
