#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "lib/kube/client.h"

namespace lockstep::apply {

// The kinds that were found to be served in the last few seconds. Runs that come by the thousand
// share it. It never says that a kind is missing, so a new one is seen at once. Thread-safe.
class RecentKinds {
 public:
  std::optional<kube::Resource> Find(const std::string& api_version, const std::string& kind) const;
  void Add(const kube::Resource& resource);

 private:
  struct Entry {
    kube::Resource resource;
    absl::Time expires;
  };

  mutable absl::Mutex mu_;
  std::map<std::pair<std::string, std::string>, Entry> entries_ ABSL_GUARDED_BY(mu_);
};

// Finds the resource that serves a kind, with one request for each API version. Thread-safe.
// It seldom asks twice, so use one for no longer than a run.
class Discovery {
 public:
  explicit Discovery(const kube::Client& client, RecentKinds* recent = nullptr)
      : client_(client), recent_(recent) {}

  // FAILED_PRECONDITION with the reason kube::kUnknownResource if the server has no such kind.
  absl::StatusOr<kube::Resource> Find(const std::string& api_version, const std::string& kind);
  // The same, but any other version of the group will do if `api_version` no longer has the kind.
  absl::StatusOr<kube::Resource> FindInAnyVersion(const std::string& api_version,
                                                  const std::string& kind);

 private:
  // The answer to a GET of `path`. Null if the server has no such group or version.
  const absl::StatusOr<Json>& Discover(const std::string& path);

  const kube::Client& client_;
  RecentKinds* const recent_;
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
