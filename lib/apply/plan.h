// From manifests as they were written to the objects that are wanted. Writes nothing.
#pragma once

#include <optional>
#include <vector>

#include "lib/apply/apply.h"
#include "lib/apply/live_versions.h"
#include "lib/manifest/references.h"

namespace lockstep::apply {

struct Step {
  // Its member of the set. For a version that is the family.
  Record::Id Id() const;
  // A Secret or ConfigMap that gets a generated name.
  bool IsVersionedConfig() const { return prepared.versioned() && IsConfig(result.resource); }

  // If it has an error already, there is nothing to do.
  Result result;
  v1::PreparedManifest prepared;
  v1::DecideRequest request;
  // The step that installs its kind, if the server does not know that yet.
  std::optional<size_t> definition;
  // The Secrets and ConfigMaps that it refers to, as the manifest names them.
  std::vector<manifest::Reference> references;

  // For versioned config: the names of the versions that were live before this run, oldest first.
  std::vector<std::string> live_versions;
  // An object that is not ours has the name in the manifest.
  bool plain_name_is_foreign = false;
};

// A step for each manifest, in order, still under the name that the manifest has.
absl::StatusOr<std::vector<Step>> Prepare(const Context& context,
                                          std::vector<manifest::Document> manifests);

// The same with generated names. `record` is null outside a set.
absl::StatusOr<std::vector<Step>> Plan(const Context& context,
                                       std::vector<manifest::Document> manifests,
                                       const Record* record, LiveVersions& live_versions);

}  // namespace lockstep::apply
