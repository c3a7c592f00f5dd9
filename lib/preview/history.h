// A set's revisions, each kept in a ControllerRevision. One holds the spec and digests of the
// sources, and none of their values. What it stores may not change.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/kube/client.h"
#include "lib/preview/inputs.h"

namespace lockstep::preview {

struct Revision {
  // What `inputs` would be recorded as, after `last`, which is null for the first.
  static Revision Of(const Inputs& inputs, const Revision* last);
  static Revision FromManifest(const Json& manifest);
  Json Manifest(const view::ConfiguredDaemonSet& set) const;

  int64_t number = 1;
  // Inputs::revision.
  std::string id;
  // RevisedPart() of the spec.
  Json spec;
  // A digest for each source, and for each annotation that asks for a change.
  StringMap digests;
  // What differs from the last, such as "spec.values.workers", "Secret/db" or "rotation".
  std::vector<std::string> changes;

  // Only one that was read has these.
  kube::Key key;
  std::string uid;
  absl::Time created;
};

// Oldest first. It is a live read.
absl::StatusOr<std::vector<Revision>> ReadHistory(const kube::Client& client, const kube::Key& set);

}  // namespace lockstep::preview
