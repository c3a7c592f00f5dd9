#pragma once

#include <string>
#include <string_view>

#include "lib/base/json.h"

namespace lockstep {

// An immutable StringMap in one allocation, for caches that hold thousands of small ones. A short
// entry takes a quarter of the memory that it does in a map. Lookups are linear.
class PackedMap {
 public:
  PackedMap() = default;
  explicit PackedMap(const StringMap& map);

  bool empty() const { return bytes_.empty(); }
  // Empty if absent. It points into this object.
  std::string_view Get(std::string_view key) const;
  StringMap Unpack() const;

  bool operator==(const PackedMap&) const = default;

 private:
  // Keys and values in turn, each after its length.
  std::string bytes_;
};

}  // namespace lockstep
