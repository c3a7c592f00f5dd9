// The reconcile of one ConfiguredDaemonSet: observe, ask, execute and report, in that order.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "gateway/daemonset/execute.h"
#include "gateway/daemonset/history.h"
#include "gateway/daemonset/inventory_stream.h"
#include "gateway/daemonset/observe.h"
#include "gateway/daemonset/report.h"
#include "gateway/daemonset/saved_pod_store.h"
#include "lib/base/crypto.h"
#include "lib/kube/work_queue.h"
#include "lib/preview/deciders.h"
#include "lib/preview/node_plan_cache.h"
#include "lib/rpc/batch.h"
#include "lib/view/conditions.h"

namespace lockstep::gateway::daemonset {

// Reconciles one ConfiguredDaemonSet. A reconcile plans and acts on a batch of the nodes that
// changed, and then asks whose turn is next. Only a change to the set itself visits every node.
class SetReconciler {
 public:
  SetReconciler(const Observer& observer, const preview::Deciders& deciders,
                const InventoryStream& inventory)
      : observer_(observer), deciders_(deciders), inventory_(inventory) {}

  // This node needs a new plan. Thread-safe.
  void Touch(const std::string& node) { backlog_.Add({.name = node}); }
  // So do the nodes whose new pod lacked something. Thread-safe.
  void TouchUnproven() { retry_unproven_ = true; }
  // So do those that read this Secret or ConfigMap by a templated name. Says whether there are any.
  // Thread-safe.
  bool TouchReaders(const kube::Resource& resource, const kube::Key& key);

  // False if the set had and wanted nothing there when it last planned the node. Thread-safe.
  bool MayConcern(const std::string& node) const;

  // One reconcile, never two at once. Returns when to make the next.
  absl::StatusOr<absl::Duration> Reconcile(
      const std::shared_ptr<const view::ConfiguredDaemonSet>& set);

 private:
  // What became of one node's step.
  struct Outcome {
    nodes::v1::Failure failure;
    // The pod to save, if that has changed.
    absl::StatusOr<std::optional<preview::SavedPod>> saved = std::nullopt;
  };

  absl::StatusOr<absl::Duration> ReconcileOnce(
      const std::shared_ptr<const view::ConfiguredDaemonSet>& set);
  absl::Status WorkOnBatch(const preview::Inputs& inputs);
  std::vector<Outcome> Execute(
      const preview::Inputs& inputs, const std::vector<preview::Assessment>& assessed,
      const std::vector<std::shared_ptr<const preview::Node>>& nodes) const;
  void WarnOfTemplates(const view::ConfiguredDaemonSet& set,
                       const std::vector<preview::Assessment>& assessed);
  void PaceCollection(std::vector<preview::Assessment>& assessed);
  bool Remember(const view::ConfiguredDaemonSet& set, const preview::Assessment& node,
                const Outcome& outcome);
  static void Requeue(const preview::Assessment& node, const Outcome& outcome, bool has_news,
                      kube::WorkQueue::Ticket& ticket);
  absl::StatusOr<absl::Duration> GrantTurns(const preview::Inputs& inputs);
  absl::StatusOr<absl::Duration> Report(const view::ConfiguredDaemonSet& set, SetStatus status,
                                        const view::Health& health);
  absl::Status Release(const view::ConfiguredDaemonSet& set);
  void TouchAll(const std::vector<std::string>& nodes);

  const Observer& observer_;
  const preview::Deciders& deciders_;
  const InventoryStream& inventory_;
  kube::WorkQueue backlog_{kRetries};
  std::atomic<bool> retry_unproven_ = false;
  mutable absl::Mutex mu_;
  // With the nodes of the batch that is being planned, for which that is not known yet.
  absl::flat_hash_set<std::string> concerned_ ABSL_GUARDED_BY(mu_);
  // The naming key for a set that has none stored.
  const Secret spare_key_{RandomBytes(32)};
  CachedSources sources_{observer_};
  preview::NodePlanCache plans_;
  History history_;
  SavedPodStore saved_pods_;
  // Of the inputs that the plan cache is about.
  std::string fingerprint_;
  // Empty until these inputs have been checked.
  std::optional<absl::Status> spec_error_;
  // The warnings that have had an Event for these inputs.
  absl::flat_hash_set<std::string> warned_;
  // Nodes can be large, and templates can render far more than their size suggests.
  rpc::BatchLimit batch_limit_;
  absl::Time reported_at_ = absl::InfinitePast();
  absl::Time collected_at_ = absl::InfinitePast();
};

}  // namespace lockstep::gateway::daemonset
