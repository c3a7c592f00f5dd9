// Reading managedFields: who wrote which field of a live object.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/base/json.h"

namespace lockstep::naming {

// A field set is a tree in which "f:NAME" is a member, "k:{KEYS}" a list item by its keys,
// "v:VALUE" a list item by its value, and "." the value itself. Returns whether `selector`, one of
// those keys, stands for `item`. A key that the item leaves out, such as a port's protocol, counts
// as defaulted.
bool Selects(std::string_view selector, const Json& item);

// The managers of one field. It points into the live object, which must outlive it.
class Owners {
 public:
  struct Claim {
    // An entry of managedFields, and the part of its field set that is about this field.
    const Json* entry;
    const Json* fields;
    // It owns a value around this field as a whole.
    bool inherited = false;

    const std::string& manager() const { return StringAt(*entry, "manager"); }
    const std::string& time() const { return StringAt(*entry, "time"); }
  };

  // Of the whole object, leaving out the writers of its status.
  explicit Owners(const Json& live);

  Owners Member(std::string_view key) const;
  Owners Item(const Json& live_item) const;

  // The last to write, preferring any other to `ours`. Null if nobody owns the field.
  const Claim* Writer(std::string_view ours) const;
  // Whether `manager` names this very field.
  bool Includes(std::string_view manager) const;
  // Whether a manager other than `ours` does.
  bool IncludesOther(std::string_view ours) const;
  // Whether `manager` names it for a write that was no apply, as the gateway does for its
  // finalizer.
  bool IncludesUpdateBy(std::string_view manager) const;
  // Whether a manager names something within this field, which the server then merges part by part.
  bool HasParts() const;
  // The key under which a field set has this item of the list, or would have it.
  std::string SelectorOf(const Json& live_item) const;

 private:
  Owners() = default;
  template <typename Find>
  Owners Descend(const Find& find) const;

  std::vector<Claim> claims_;
};

// Whether `manager` has applied every field of `wanted`, and nobody has changed or removed one
// since. The server takes a field from its manager when anyone else changes it. Null fields are
// passed over. False when in doubt.
bool StillOwns(std::string_view manager, const Json& wanted, const Json& live);

}  // namespace lockstep::naming
