// One namespace as the CLI has read it, in the form that lib/preview takes from the gateway.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "lib/apply/discovery.h"
#include "lib/preview/caches.h"
#include "lib/preview/deciders.h"
#include "lib/preview/inputs.h"
#include "lib/preview/saved_pod_page.h"
#include "lib/preview/sources.h"
#include "services/nodes/place.h"

namespace lockstep::cli {

// Its caches hold only what has been read into them. Sources are read when they are first asked
// for. Its const members are thread-safe.
class Snapshot final : public preview::Sources {
 public:
  // `client` must outlive it.
  explicit Snapshot(const kube::Client& client) : client_(client) {}

  // Reads the set's shared users, and the controllers that may run the same agent.
  absl::Status ReadSurroundings(const view::ConfiguredDaemonSet& set);
  // Reads an AMQPUser and the credential that it has published.
  absl::Status ReadUser(const kube::Key& key);
  // Reads what the set has on one node, and the other pods there.
  absl::Status ReadNode(const view::ConfiguredDaemonSet& set, const std::string& node,
                        const std::optional<preview::SavedPod>& saved);

  // Reads what all sets have in `ns`, with one list of each kind. `keep_sources` spares a request
  // for each source, where nodes have their own. The error names every right that is missing.
  absl::Status ReadNamespace(const std::string& ns, bool keep_sources);
  // By node. REQUIRES: ReadNamespace() has been called.
  std::map<std::string, const preview::SavedPodPage*> SavedPodsOf(const kube::Key& set) const;

  // Never null. It points to null if the object does not exist.
  absl::StatusOr<const Json*> Find(const kube::Resource& resource, const kube::Key& key) const;

  const kube::Client& client() const { return client_; }
  const preview::Caches& caches() const { return own_.caches; }

  absl::StatusOr<preview::Source> Read(const std::string& node, const kube::Resource& resource,
                                       const kube::Key& key) const override;
  absl::StatusOr<bool> Exists(const std::string& node, const kube::Resource& resource,
                              const kube::Key& key) const override;
  absl::StatusOr<bool> IsNamespaced(const std::string& api_version,
                                    const std::string& kind) const override;

 private:
  absl::Status List(kube::Informer& cache, const kube::ListOptions& options) const;
  absl::Status ListIfAllowed(kube::Informer& cache, const kube::ListOptions& options) const;
  absl::Status ListConfigs(const kube::Resource& resource, const std::string& ns,
                           bool keep_sources);

  const kube::Client& client_;
  mutable apply::Discovery discovery_{client_};
  preview::OwnCaches own_{client_};
  // The namespace whose Secrets and ConfigMaps are all in the caches, if any.
  std::string listed_namespace_;
  // By the name of their Secret.
  std::map<std::string, preview::SavedPodPage> pages_;
  mutable absl::Mutex mu_;
  // By kind. Entries are never changed or removed.
  mutable std::map<std::pair<std::string, kube::Key>, Json> found_ ABSL_GUARDED_BY(mu_);
};

// A set whose state is missing or damaged gets a random naming key. Damage is the state's `error`.
absl::StatusOr<preview::State> ReadState(const kube::Client& client, const kube::Key& set);

absl::StatusOr<std::optional<preview::SavedPod>> ReadSavedPod(const kube::Client& client,
                                                              const kube::Key& set,
                                                              const std::string& node);

// The services' own functions, called in this process. `find_node` returns null for a node that
// does not exist.
preview::Deciders LocalDeciders(std::function<nodes::NodePtr(const std::string&)> find_node);

}  // namespace lockstep::cli
