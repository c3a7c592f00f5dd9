// For the verbs that make one small edit, and leave the rest to the gateway.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "cli/verb.h"

namespace lockstep::cli {

// Ends the message of each verb that edits a spec.
inline constexpr const char* kSameChangeInGit =
    " This edited the spec: make the same change in Git, or a sync may undo it.";

struct Edit {
  const kube::Resource* resource;
  kube::Key key;
  // An object is a merge patch, and an array a JSON patch.
  Json patch;
  // Says what was done.
  std::string message;
};

// Makes the edit and prints its message. Returns the exit code.
absl::StatusOr<int> Make(const Cluster& cluster, const CommonFlags& flags, const Edit& edit);

// A merge patch that sets an annotation to a value that it has not had before.
Json Trigger(const char* annotation);

}  // namespace lockstep::cli
