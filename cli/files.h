#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/manifest/yaml.h"

namespace lockstep::cli {

// The objects in the arguments of -f: files, "-" for standard input, and folders, of which the
// .yaml, .yml and .json files are read in the order of their names. Then those that
// `kustomizations` build. An object that is repeated exactly counts once. Any error gives no
// objects.
absl::StatusOr<std::vector<manifest::Document>> ReadManifests(
    const std::vector<std::string>& paths, bool recursive,
    const std::vector<std::string>& kustomizations);

}  // namespace lockstep::cli
