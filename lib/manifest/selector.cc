#include "lib/manifest/selector.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "lib/base/status.h"
#include "lib/base/text.h"

namespace lockstep::manifest {
namespace {

using enum Requirement::Operator;

std::optional<int64_t> Integer(const std::string& text) {
  int64_t number = 0;
  return absl::SimpleAtoi(text, &number) ? std::optional(number) : std::nullopt;
}

absl::StatusOr<Requirement> Checked(Requirement requirement) {
  const auto refuse = [&](std::string_view why) {
    return absl::InvalidArgumentError(absl::StrCat("the test of \"", requirement.key, "\" ", why));
  };
  const std::vector<std::string>& values = requirement.values;
  if (requirement.key.empty()) return refuse("has no key");
  switch (requirement.op) {
    case kIn:
    case kNotIn:
      if (values.empty()) return refuse("needs values");
      break;
    case kExists:
    case kDoesNotExist:
      if (!values.empty()) return refuse("takes no values");
      break;
    case kGt:
    case kLt:
      if (values.size() != 1 || !Integer(values[0])) return refuse("needs one integer");
      break;
  }
  return requirement;
}

// Reads kubectl's spelling from left to right.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  bool AtEnd() { return absl::StripAsciiWhitespace(rest_).empty(); }

  bool Take(std::string_view token) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    return absl::ConsumePrefix(&rest_, token);
  }

  // A label's key or value. It may be empty.
  std::string Word() {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    const auto* const end = std::ranges::find_if(rest_, [](char c) {
      return !absl::ascii_isalnum(c) && c != '-' && c != '_' && c != '.' && c != '/';
    });
    std::string word(rest_.begin(), end);
    rest_.remove_prefix(word.size());
    return word;
  }

  absl::Status Unexpected() const {
    return absl::InvalidArgumentError(
        rest_.empty()
            ? "the selector ends too early"
            : absl::StrCat("the selector is malformed at \"", Abbreviate(rest_, 40), "\""));
  }

 private:
  std::string_view rest_;
};

absl::StatusOr<Requirement> ScanRequirement(Scanner& scanner) {
  if (scanner.Take("!")) return Checked({scanner.Word(), kDoesNotExist, {}});
  const std::string key = scanner.Word();
  if (key.empty()) return scanner.Unexpected();
  for (const auto& [token, op] :
       {std::pair{"==", kIn}, std::pair{"=", kIn}, std::pair{"!=", kNotIn}, std::pair{">", kGt},
        std::pair{"<", kLt}}) {
    if (scanner.Take(token)) return Checked({key, op, {scanner.Word()}});
  }
  const std::string word = scanner.Word();
  if (word.empty()) return Requirement{key, kExists, {}};
  if ((word != "in" && word != "notin") || !scanner.Take("(")) return scanner.Unexpected();
  Requirement requirement{key, word == "in" ? kIn : kNotIn, {}};
  do {
    requirement.values.push_back(scanner.Word());
  } while (scanner.Take(","));
  if (!scanner.Take(")")) return scanner.Unexpected();
  return requirement;
}

}  // namespace

bool Requirement::Admits(const std::string* value) const {
  const bool listed = value != nullptr && std::ranges::find(values, *value) != values.end();
  switch (op) {
    case kIn:
      return listed;
    case kNotIn:
      return !listed;
    case kExists:
      return value != nullptr;
    case kDoesNotExist:
      return value == nullptr;
    case kGt:
    case kLt:
      break;
  }
  const std::optional<int64_t> number = value == nullptr ? std::nullopt : Integer(*value);
  return number && (op == kGt ? number > Integer(values[0]) : number < Integer(values[0]));
}

std::string Requirement::ToString() const {
  if (op == kExists) return key;
  if (op == kDoesNotExist) return "!" + key;
  if (op == kGt || op == kLt) return absl::StrCat(key, op == kGt ? ">" : "<", values[0]);
  if (values.size() == 1) return absl::StrCat(key, op == kIn ? "=" : "!=", values[0]);
  return absl::StrCat(key, op == kIn ? " in (" : " notin (", absl::StrJoin(values, ","), ")");
}

absl::StatusOr<Selector> ParseSelector(std::string_view text) {
  Selector selector;
  for (Scanner scanner(text); !scanner.AtEnd();) {
    if (!selector.empty() && !scanner.Take(",")) return scanner.Unexpected();
    ASSIGN_OR_RETURN(selector.emplace_back(), ScanRequirement(scanner));
  }
  return selector;
}

absl::StatusOr<Selector> SelectorFromLabels(const Json& labels) {
  if (!labels.is_null() && !labels.is_object()) {
    return absl::InvalidArgumentError("it must be a map of labels");
  }
  Selector selector;
  for (const auto& [key, value] : labels.items()) {
    if (!value.is_string()) {
      return absl::InvalidArgumentError(absl::StrCat("put the value of \"", key, "\" in quotes"));
    }
    selector.push_back({key, kIn, {AsString(value)}});
  }
  return selector;
}

absl::StatusOr<Selector> SelectorFromExpressions(const Json& expressions) {
  static const std::map<std::string, Requirement::Operator> operators = {
      {"In", kIn}, {"NotIn", kNotIn}, {"Exists", kExists}, {"DoesNotExist", kDoesNotExist},
      {"Gt", kGt}, {"Lt", kLt}};
  if (!expressions.is_null() && !expressions.is_array()) {
    return absl::InvalidArgumentError("it must be a list");
  }
  Selector selector;
  for (const Json& expression : expressions) {
    const std::string& key = StringAt(expression, "key");
    const auto op = operators.find(StringAt(expression, "operator"));
    if (op == operators.end()) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the operator for \"", key, "\" must be In, NotIn, Exists, DoesNotExist, Gt or Lt"));
    }
    const Json& values = At(expression, "values");
    if (AsStrings(values).size() != values.size()) {
      return absl::InvalidArgumentError(
          absl::StrCat("the values for \"", key, "\" must be a list of quoted strings"));
    }
    ASSIGN_OR_RETURN(selector.emplace_back(), Checked({key, op->second, AsStrings(values)}));
  }
  return selector;
}

absl::StatusOr<Selector> SelectorFrom(const Json& label_selector) {
  ASSIGN_OR_RETURN(Selector selector, SelectorFromLabels(At(label_selector, "matchLabels")));
  ASSIGN_OR_RETURN(const Selector expressions,
                   SelectorFromExpressions(At(label_selector, "matchExpressions")));
  selector.insert(selector.end(), expressions.begin(), expressions.end());
  return selector;
}

}  // namespace lockstep::manifest
