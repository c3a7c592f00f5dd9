// Builds a value from a parser's events.
#pragma once

#include <optional>
#include <vector>

#include "lib/jinja/runtime.h"

namespace jinja {

class Builder {
 public:
  explicit Builder(Runtime& runtime) : runtime_(runtime) {}

  // In a map, keys and values take turns.
  void Add(Value value) {
    runtime_.ChargeSteps(1);
    if (open_.empty()) {
      result_ = value;
    } else if (!open_.back().is_dict()) {
      open_.back().items().push_back(value);
    } else if (key_) {
      open_.back().dict().Set(*std::exchange(key_, std::nullopt), value);
    } else {
      if (!Dict::CanBeKey(value)) Mistyped("a string or a number as a key", value);
      key_ = value;
    }
  }

  void OpenList() { Open(runtime_.MakeList({})); }
  void OpenMap() { Open(runtime_.MakeDict()); }
  void Close() { open_.pop_back(); }

  Value result() const { return result_; }

 private:
  void Open(Value container) {
    if (open_.size() == kMaxNesting) Unsupported("a document that nests so deeply");
    Add(container);
    open_.push_back(container);
  }

  Runtime& runtime_;
  Value result_;
  std::vector<Value> open_;
  std::optional<Value> key_;
};

}  // namespace jinja
