#pragma once

#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "gateway/daemonset/deciders.h"
#include "gateway/daemonset/feed.h"
#include "gateway/daemonset/fleet.h"
#include "gateway/daemonset/world.h"
#include "lib/rpc/client.h"

namespace lockstep::gateway::daemonset {

// The ConfiguredDaemonSet controller. It routes each event to the one node of the one Fleet that it
// concerns. It must outlive Runtime::Run().
class Controller {
 public:
  static absl::StatusOr<std::unique_ptr<Controller>> Make(Runtime& runtime, rpc::Target naming,
                                                          rpc::Target nodes);

 private:
  Controller(Runtime& runtime, Deciders deciders, rpc::Target nodes);

  void WatchChildren();
  void OnNode(const std::string& node);
  void OnChild(const Marked& child);
  void OnConfig(const kube::Resource& resource, const Config& config);
  absl::StatusOr<absl::Duration> Reconcile(const kube::Key& key);

  World world_;
  const Deciders deciders_;
  Feed feed_;
  kube::WorkQueue& queue_;

  absl::Mutex mu_;
  // Events for a set that has no Fleet yet can be dropped: its first pass visits every node.
  absl::flat_hash_map<kube::Key, std::shared_ptr<Fleet>> fleets_ ABSL_GUARDED_BY(mu_);
};

}  // namespace lockstep::gateway::daemonset
