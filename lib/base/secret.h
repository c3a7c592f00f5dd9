#pragma once

#include <string>
#include <utility>

namespace lockstep {

// A password, token or key. It has no formatter and no operator<<, so it cannot be logged by
// accident. Search for Reveal() to audit its uses.
class Secret {
 public:
  Secret() = default;
  explicit Secret(std::string text) : text_(std::move(text)) {}

  const std::string& Reveal() const { return text_; }
  bool empty() const { return text_.empty(); }
  bool operator==(const Secret&) const = default;

 private:
  std::string text_;
};

}  // namespace lockstep
