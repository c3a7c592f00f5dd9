// The state of one `for`, which is also the value of its variable `loop`.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "lib/jinja/function.h"

namespace jinja {

class Loop {
 public:
  // `accepts` is the loop's `if`, or null. As in Jinja2, it sees each item as late as it can, and
  // so sees what the body has done until then. `parent` is the value of `loop` outside.
  Loop(Runtime& runtime, const std::vector<Value>& items, std::function<bool(Value)> accepts,
       Value parent)
      : runtime_(runtime), items_(items), accepts_(std::move(accepts)), parent_(parent) {}

  // Moves on to the next item, if there is one.
  std::optional<Value> Next();

  std::optional<Value> Attribute(std::string_view name);
  Value CallMethod(std::string_view name, const Arguments& arguments);

 private:
  bool Has(size_t index);
  size_t Length();
  std::optional<Value> PlainAttribute(std::string_view name);

  Runtime& runtime_;
  const std::vector<Value>& items_;
  std::function<bool(Value)> accepts_;
  Value parent_;
  // How many of `items_` have been looked at, and those of them that the loop visits.
  size_t seen_ = 0;
  absl::InlinedVector<Value, 4> accepted_;
  // Counts from 1.
  size_t position_ = 0;
  std::optional<Value> last_changed_;
};

}  // namespace jinja
