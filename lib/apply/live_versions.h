#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "lib/apply/apply.h"

namespace lockstep::apply {

// The live versions that runs have made, listed once for each kind and namespace. Not thread-safe.
class LiveVersions {
 public:
  explicit LiveVersions(const Context& context) : context_(context) {}

  // The versions of `family` that this run may use and that are not being deleted, oldest first.
  // They stay valid while this object does.
  absl::StatusOr<std::vector<const Json*>> VersionsOf(const kube::Resource& resource,
                                                      const kube::Key& family);

 private:
  const Context& context_;
  std::map<std::pair<std::string, std::string>, absl::StatusOr<std::vector<Json>>> lists_;
};

const std::string& OwnerOf(const Json& object);

// A Secret or ConfigMap.
bool IsConfig(const kube::Resource& resource);

}  // namespace lockstep::apply
