#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "gateway/core/conditions.h"
#include "gateway/daemonset/act.h"
#include "gateway/daemonset/deciders.h"
#include "gateway/daemonset/feed.h"
#include "gateway/daemonset/ledger.h"
#include "gateway/daemonset/saved_pod_store.h"
#include "gateway/daemonset/world.h"
#include "lib/kube/work_queue.h"

namespace lockstep::gateway::daemonset {

// Reconciles one ConfiguredDaemonSet. A pass plans and acts on a batch of the nodes that changed,
// and then asks whose turn is next. Only a change to the set itself visits every node.
class Fleet {
 public:
  Fleet(const World& world, const Deciders& deciders, const Feed& feed)
      : world_(world), deciders_(deciders), feed_(feed) {}

  // This node needs a new plan. Thread-safe.
  void Touch(const std::string& node) { backlog_.Add({.name = node}); }
  // So do the nodes whose new pod lacked something. Thread-safe.
  void TouchUnproven() { retry_unproven_ = true; }

  // One pass, never two at once. Returns when to make the next.
  absl::StatusOr<absl::Duration> Reconcile(const std::shared_ptr<const Custom>& set);

 private:
  // What became of one node's step.
  struct Outcome {
    nodes::v1::Failure failure;
    // The pod to save, if that has changed.
    absl::StatusOr<std::optional<SavedPod>> saved = std::nullopt;
  };

  absl::StatusOr<absl::Duration> Pass(const std::shared_ptr<const Custom>& set);
  absl::Status WorkOnBatch(const Inputs& inputs);
  std::vector<Outcome> Execute(const Inputs& inputs, const std::vector<Assessment>& assessed,
                               const std::vector<std::shared_ptr<const Node>>& nodes) const;
  void PaceCollection(std::vector<Assessment>& assessed);
  bool Remember(const Custom& set, const Assessment& node, const Outcome& outcome);
  static void Requeue(const Assessment& node, const Outcome& outcome, bool has_news,
                      kube::WorkQueue::Ticket& ticket);
  absl::StatusOr<absl::Duration> Steer(const Inputs& inputs);
  absl::StatusOr<absl::Duration> Report(const Custom& set, const Json& fields,
                                        const Health& health);
  absl::Status Release(const Custom& set);
  void TouchAll(const std::vector<std::string>& nodes);

  const World& world_;
  const Deciders& deciders_;
  const Feed& feed_;
  kube::WorkQueue backlog_{kRetries};
  std::atomic<bool> retry_unproven_ = false;
  Ledger ledger_;
  SavedPodStore saved_pods_;
  // Of the inputs that the ledger is about.
  std::string fingerprint_;
  // Empty until these inputs have been checked.
  std::optional<absl::Status> spec_error_;
  // Nodes can be large, and templates can render far more than their size suggests.
  size_t largest_batch_ = SIZE_MAX;
  absl::Time reported_at_ = absl::InfinitePast();
  absl::Time collected_at_ = absl::InfinitePast();
};

}  // namespace lockstep::gateway::daemonset
