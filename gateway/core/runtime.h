#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "gateway/core/credential_claims.h"
#include "lib/kube/cache.h"
#include "lib/kube/client.h"
#include "lib/kube/namespace_watcher.h"
#include "lib/kube/work_queue.h"
#include "lib/view/resources.h"

namespace lockstep::gateway {

// What a reconcile returns if it has no timer to set.
inline constexpr absl::Duration kUntilChanged = absl::InfiniteDuration();

// How often work looks whether the caches hold its namespace yet.
inline constexpr absl::Duration kSyncPoll = absl::Milliseconds(50);

// Retries of a gateway's queues. An outage must not be followed by minutes of waiting.
inline const kube::QueueOptions kRetries{.first_retry = absl::Milliseconds(50),
                                         .longest_retry = absl::Seconds(30)};

// The caches that controllers share, and the threads that run them. A controller's constructor
// registers what it needs; Run() does the rest.
class Runtime {
 public:
  // Returns when to come back without an event. An error is logged, and retried with backoff.
  using Reconcile = std::function<absl::StatusOr<absl::Duration>(const kube::Key&)>;

  // If no namespaces are given, Lockstep's own kinds are watched in all, and other kinds wherever
  // there is one of those. A key is reconciled only once the caches hold its namespace.
  Runtime(kube::Client client, std::vector<std::string> namespaces, kube::WatchOptions watching);

  // Before Run() only: a further cache, a queue with its workers, or a thread of another kind.
  template <typename T>
  kube::Cache<T>& Watch(const kube::Resource& resource) {
    auto cache = std::make_unique<kube::Cache<T>>(client_, resource);
    return static_cast<kube::Cache<T>&>(*caches_.emplace_back(std::move(cache)));
  }
  kube::WorkQueue& Control(std::string name, int workers, Reconcile reconcile);
  void Background(std::function<void(std::stop_token)> task) { tasks_.push_back(std::move(task)); }

  // Starts work once every cache has synced. After `stop`, returns when all threads have ended.
  void Run(std::stop_token stop);

  // Starts watching the namespace if need be, and says whether the caches hold all of it yet. A
  // reconcile must ask this of any namespace that it reads, other than its key's.
  bool WatchNamespace(const std::string& ns);

  // A live read of whether the namespace is being deleted.
  absl::StatusOr<bool> IsTerminating(const std::string& ns) const;

  const kube::Client& client() const { return client_; }
  const std::vector<std::string>& namespaces() const { return namespaces_; }
  const kube::WatchOptions& watching() const { return watching_; }

  kube::Cache<view::Pod>& pods() { return pods_; }
  kube::Cache<view::Config>& secrets() { return secrets_; }
  kube::Cache<view::Config>& config_maps() { return config_maps_; }
  kube::Cache<view::AmqpUser>& amqp_users() { return amqp_users_; }
  kube::Cache<view::ManifestSet>& manifest_sets() { return manifest_sets_; }
  CredentialClaims& credential_claims() { return credential_claims_; }

 private:
  const kube::Client client_;
  const std::vector<std::string> namespaces_;
  const kube::WatchOptions watching_;
  CredentialClaims credential_claims_;
  std::list<kube::WorkQueue> queues_;
  std::vector<std::unique_ptr<kube::Informer>> caches_;
  std::vector<std::function<void(std::stop_token)>> tasks_;
  std::optional<kube::NamespaceWatcher> in_use_;
  kube::Cache<view::Pod>& pods_ = Watch<view::Pod>(kube::kPods);
  kube::Cache<view::Config>& secrets_ = Watch<view::Config>(kube::kSecrets);
  kube::Cache<view::Config>& config_maps_ = Watch<view::Config>(kube::kConfigMaps);
  kube::Cache<view::AmqpUser>& amqp_users_ = Watch<view::AmqpUser>(kube::kAmqpUsers);
  kube::Cache<view::ManifestSet>& manifest_sets_ = Watch<view::ManifestSet>(kube::kManifestSets);
};

}  // namespace lockstep::gateway
