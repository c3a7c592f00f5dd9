#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "lib/kube/cache.h"
#include "lib/preview/node.h"
#include "lib/rpc/client.h"
#include "lockstep/nodes/v1/inventory.pb.h"

namespace lockstep::gateway::daemonset {

// Keeps every replica of the nodes service supplied with the cached nodes. Thread-safe.
class InventoryStream {
 public:
  InventoryStream(const kube::Cache<preview::Node>& nodes, rpc::Target target);

  // Call it after the cache has changed, and before planning with the change.
  void Changed(const std::string& node);

  // Sends a heartbeat now, which finds any replica that has restarted and is empty.
  void Probe();

  // A replica at this revision knows all that Changed() has been told so far.
  nodes::v1::Revision revision() const;

  // Streams to the replicas, as they come and go, until `stop`. The cache must have synced.
  void Run(std::stop_token stop);

 private:
  using Names = absl::flat_hash_set<std::string>;

  void KeepFeeding(const std::string& replica, std::stop_token stop);
  absl::Status Stream(const std::string& replica, std::stop_token stop);
  // Waits for changes, or until a heartbeat is due, and takes them.
  nodes::v1::Revision TakeUnsent(const std::string& replica, std::stop_token stop, Names& names);
  nodes::v1::Revision Revision() const ABSL_SHARED_LOCKS_REQUIRED(mu_);

  const kube::Cache<preview::Node>& nodes_;
  const rpc::Target target_;
  // When this gateway began to lead. Unlike a Lease's count of transitions, it still grows after
  // the Lease was deleted, and without leader election.
  const int64_t epoch_;

  mutable absl::Mutex mu_;
  int64_t counter_ ABSL_GUARDED_BY(mu_) = 0;
  int64_t probes_ ABSL_GUARDED_BY(mu_) = 0;
  // For each open stream, the nodes that changed since its last message.
  absl::flat_hash_map<std::string, Names> unsent_ ABSL_GUARDED_BY(mu_);
};

}  // namespace lockstep::gateway::daemonset
