// How a preview reads the objects that a set's spec names. The gateway reads its caches, and the
// CLI the cluster or its own input.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "lib/base/json.h"
#include "lib/kube/resource.h"
#include "lib/view/objects.h"

namespace lockstep::preview {

// A Secret or ConfigMap.
struct Source {
  std::shared_ptr<const StringMap> data;
  // The broker users whose credentials are in it, as in the annotation lockstep.dev/holds.
  StringMap holds;
};

// An AMQPUser's credential or copy holds the user that it names. Any other source says so itself.
Source SourceOf(const view::Marked& object, std::shared_ptr<const StringMap> data);

// NOT_FOUND, with the reason SecretNotFound, ConfigMapNotFound or ClaimMissing.
absl::Status SourceNotFound(const kube::Resource& resource, const kube::Key& key);

// Implementations are thread-safe. `node` is the one node that asks, or empty for the whole set.
class Sources {
 public:
  virtual ~Sources() = default;

  // An absent object is the error of SourceNotFound().
  virtual absl::StatusOr<Source> Read(const std::string& node, const kube::Resource& resource,
                                      const kube::Key& key) const = 0;
  // For a Secret, ConfigMap or claim.
  virtual absl::StatusOr<bool> Exists(const std::string& node, const kube::Resource& resource,
                                      const kube::Key& key) const = 0;
  // The error has the reason kube::kUnknownResource if the cluster has no such kind.
  virtual absl::StatusOr<bool> IsNamespaced(const std::string& api_version,
                                            const std::string& kind) const = 0;
};

}  // namespace lockstep::preview
