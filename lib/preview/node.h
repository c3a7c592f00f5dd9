// The part of a Node that placement and templates can see.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "lib/base/json.h"
#include "lib/kube/object.h"
#include "lockstep/nodes/v1/node.pb.h"

namespace lockstep::preview {

nodes::v1::Node TrimNode(const Json& manifest);

// A cached Node. The gateway only passes it on, so it keeps it in its smallest form.
struct Node : kube::Object {
  static constexpr auto kUnread =
      std::to_array<std::string_view>({"metadata.managedFields", "status.images"});

  explicit Node(const Json& manifest);

  // TrimNode(), serialised so that equal nodes give equal bytes. A heartbeat changes nothing here.
  std::string trimmed;
};

// Null stands for a node that does not exist.
inline bool SameNode(const Node* a, const Node* b) {
  return a == nullptr || b == nullptr ? a == b : a->trimmed == b->trimmed;
}

// Annotations change often, and no set chooses its nodes by them.
bool SameButForAnnotations(const Node& a, const Node& b);

}  // namespace lockstep::preview
