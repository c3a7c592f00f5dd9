#pragma once

#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "gateway/daemonset/inventory_stream.h"
#include "gateway/daemonset/observe.h"
#include "gateway/daemonset/set_reconciler.h"
#include "lib/preview/deciders.h"
#include "lib/rpc/client.h"

namespace lockstep::gateway::daemonset {

// The ConfiguredDaemonSet controller. It routes each event to the one node of the one set that it
// concerns. It must outlive Runtime::Run().
class Controller {
 public:
  static absl::StatusOr<std::unique_ptr<Controller>> Make(Runtime& runtime, rpc::Target naming,
                                                          rpc::Target nodes);

 private:
  Controller(Runtime& runtime, preview::Deciders deciders, rpc::Target nodes);

  void WatchChildren();
  void WatchRivals();
  // Queues the set, and `node` in it unless that is empty.
  void Wake(const kube::Key& set, const std::string& node);
  void OnPod(const view::Pod& pod);
  void OnNode(const std::string& node, bool only_annotations);
  void OnChild(const view::Marked& child);
  void OnConfig(const kube::Resource& resource, const view::Config& config);
  absl::StatusOr<absl::Duration> Reconcile(const kube::Key& key);
  absl::Status CleanUpAfter(const kube::Key& set);

  Observer observer_;
  const preview::Deciders deciders_;
  InventoryStream inventory_;
  kube::WorkQueue& queue_;

  absl::Mutex mu_;
  // Events for a set that has no reconciler yet can be dropped: its first reconcile visits every
  // node.
  absl::flat_hash_map<kube::Key, std::shared_ptr<SetReconciler>> reconcilers_ ABSL_GUARDED_BY(mu_);
};

}  // namespace lockstep::gateway::daemonset
