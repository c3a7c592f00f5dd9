// Label selectors in their three spellings: kubectl's text, LabelSelector, and a node selector
// term. Errors are INVALID_ARGUMENT.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "google/protobuf/map.h"
#include "lib/base/json.h"

namespace lockstep::nodes {

using Labels = google::protobuf::Map<std::string, std::string>;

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

// Null if the labels match.
const Requirement* FirstUnmet(const Selector& selector, const Labels& labels);

// "a=b,c!=d,e in (f,g),h notin (i),j,!k,l>1".
absl::StatusOr<Selector> ParseSelector(std::string_view text);

// A map of labels that must be equal.
absl::StatusOr<Selector> SelectorFromLabels(const Json& labels);

// A list of {key, operator, values}.
absl::StatusOr<Selector> SelectorFromExpressions(const Json& expressions);

}  // namespace lockstep::nodes
