// From manifests as they were written to the objects that are wanted. Writes nothing.
#pragma once

#include <optional>
#include <vector>

#include "lib/apply/apply.h"
#include "lib/apply/shelf.h"

namespace lockstep::apply {

// Requests at once.
inline constexpr size_t kWidth = 16;

struct Step {
  // Its member of the set. For a version that is the family.
  Record::Id Id() const;

  // If it has an error already, there is nothing to do.
  Result result;
  v1::PreparedManifest prepared;
  v1::DecideRequest request;
  // The step that installs its kind, if the server does not know that yet.
  std::optional<size_t> definition;
};

// A step for each manifest, in order. `key` is for the names of versions.
absl::StatusOr<std::vector<Step>> Plan(const Context& context,
                                       std::vector<manifest::Document> manifests, const Secret& key,
                                       Shelf& shelf);

}  // namespace lockstep::apply
