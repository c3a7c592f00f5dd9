#pragma once

#include <array>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "lib/base/json.h"
#include "lib/kube/resource.h"

namespace lockstep::kube {

// What a cache keeps of an object. Subclasses add the few fields that their readers need, since
// parsed JSON takes ten times the memory of its text. Immutable once cached.
struct Object {
  // Members that the constructor does not read, and that a cache therefore does not parse. They are
  // most of a manifest. A subclass may have a longer list.
  static constexpr auto kUnread = std::to_array<std::string_view>({"metadata.managedFields"});

  explicit Object(const Json& manifest);
  virtual ~Object() = default;

  // The terms under which Store::Find() returns this object.
  virtual std::vector<std::string> IndexTerms() const { return {}; }

  Key key;
  std::string uid;
  std::string resource_version;
  absl::Time created;
  bool deleting;
};

using ObjectPtr = std::shared_ptr<const Object>;

// Orders two resource versions of one resource type.
bool IsOlder(std::string_view version, std::string_view than);

}  // namespace lockstep::kube
