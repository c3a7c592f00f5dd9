#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "lib/kube/client.h"

namespace lockstep::apply {

// Finds the resource that serves a kind, with one request for each API version. Thread-safe.
// It seldom asks twice, so use one for no longer than a run.
class Discovery {
 public:
  explicit Discovery(const kube::Client& client) : client_(client) {}

  // FAILED_PRECONDITION with the reason kube::kUnknownResource if the server has no such kind.
  absl::StatusOr<kube::Resource> Find(const std::string& api_version, const std::string& kind);
  // The same, but any other version of the group will do if `api_version` no longer has the kind.
  absl::StatusOr<kube::Resource> FindInAnyVersion(const std::string& api_version,
                                                  const std::string& kind);

 private:
  // The answer to a GET of `path`. Null if the server has no such group or version.
  const absl::StatusOr<Json>& Discover(const std::string& path);

  const kube::Client& client_;
  absl::Mutex mu_;
  // Entries are never changed or removed.
  std::map<std::string, absl::StatusOr<Json>> answers_ ABSL_GUARDED_BY(mu_);
};

inline bool IsDefinition(const kube::Resource& resource) {
  return resource.kind == "CustomResourceDefinition";
}

// The resources that a CustomResourceDefinition will serve. Empty for any other object.
std::vector<kube::Resource> DefinedBy(const Json& manifest);

}  // namespace lockstep::apply
