// Reading YAML and JSON as people save them, with the meaning that kubectl gives them.
//
// Errors are INVALID_ARGUMENT. They begin with "SOURCE:LINE" and never quote a value.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/base/json.h"

namespace lockstep::manifest {

inline constexpr size_t kMaxInputBytes = size_t{64} << 20;
inline constexpr size_t kMaxNesting = 100;
// Parsed, a value takes about a hundred bytes, however short its text.
inline constexpr size_t kMaxValues = 1'000'000;
// What the anchors and aliases of one input may copy, counting 64 bytes a value plus its text.
inline constexpr size_t kMaxAliasBytes = size_t{64} << 20;

struct Document {
  Json value;
  // Where it starts, as "SOURCE:LINE".
  std::string origin;
};

// Every document that is not empty. `text` is YAML or a run of JSON values, in UTF-8 or UTF-16,
// with or without a byte-order mark. A key given twice with different values is an error.
absl::StatusOr<std::vector<Document>> ParseDocuments(std::string_view text,
                                                     std::string_view source);

// ParseDocuments() for Kubernetes objects: Lists give way to their items, and each object must have
// an apiVersion, a kind and a name.
absl::StatusOr<std::vector<Document>> ParseManifests(std::string_view text,
                                                     std::string_view source);

}  // namespace lockstep::manifest
