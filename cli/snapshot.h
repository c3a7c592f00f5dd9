// One namespace as the CLI has read it, in the form that lib/preview takes from the gateway.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "lib/apply/discovery.h"
#include "lib/preview/caches.h"
#include "lib/preview/deciders.h"
#include "lib/preview/inputs.h"
#include "lib/preview/sources.h"
#include "services/nodes/place.h"

namespace lockstep::cli {

// Its caches hold only what has been read into them. Sources are read when they are asked for.
class Snapshot final : public preview::Sources {
 public:
  // `client` must outlive it.
  explicit Snapshot(const kube::Client& client) : client_(client) {}

  // Reads the set's shared users, and the controllers that may run the same agent.
  absl::Status ReadSurroundings(const view::ConfiguredDaemonSet& set);
  // Reads what the set has on one node, and the other pods there.
  absl::Status ReadNode(const view::ConfiguredDaemonSet& set, const std::string& node,
                        const std::optional<preview::SavedPod>& saved);

  const preview::Caches& caches() const { return own_.caches; }

  absl::StatusOr<preview::Source> Read(const std::string& node, const kube::Resource& resource,
                                       const kube::Key& key) const override;
  absl::StatusOr<bool> Exists(const std::string& node, const kube::Resource& resource,
                              const kube::Key& key) const override;
  absl::StatusOr<bool> IsNamespaced(const std::string& api_version,
                                    const std::string& kind) const override;

 private:
  absl::Status ReadUser(const kube::Key& key);
  absl::Status ListIfAllowed(kube::Informer& cache, const kube::ListOptions& options) const;

  const kube::Client& client_;
  mutable apply::Discovery discovery_{client_};
  preview::OwnCaches own_{client_};
};

// A set that has no state yet gets a random naming key.
absl::StatusOr<preview::State> ReadState(const kube::Client& client, const kube::Key& set);

absl::StatusOr<std::optional<preview::SavedPod>> ReadSavedPod(const kube::Client& client,
                                                              const kube::Key& set,
                                                              const std::string& node);

// The services' own functions, called in this process. `find_node` returns null for a node that
// does not exist.
preview::Deciders LocalDeciders(std::function<nodes::NodePtr(const std::string&)> find_node);

}  // namespace lockstep::cli
