// One AMQPServer and its users. Each server has a queue of its own, so a slow broker delays no
// other, and its users are handled in batches.
#pragma once

#include <atomic>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "gateway/amqp/check_scope.h"
#include "gateway/amqp/execute.h"
#include "gateway/amqp/target.h"
#include "gateway/amqp/user_work.h"
#include "gateway/amqp/vhosts.h"
#include "gateway/core/runtime.h"
#include "lib/kube/work_queue.h"

namespace lockstep::gateway::identities {

class ServerReconciler {
 public:
  ServerReconciler(Runtime& runtime, kube::Cache<view::AmqpServer>& servers, const Service& service,
                   kube::Key key);
  ~ServerReconciler();

  // These three are thread-safe. After any of them, Reconcile() must be called.
  void MarkUser(const kube::Key& user) { dirty_.Add(user); }
  void MarkServer() { server_changed_ = true; }
  void CountUsers(int change) { user_count_ += change; }

  // The next check is of all users, even if the broker is unchanged. Thread-safe.
  void WidenNextCheck() { scope_.Widen(); }

  // As MarkUser(), for a user that has lost a holder. A rollout ends thousands of pods, and each
  // reconcile reads the broker, so these are gathered for a moment. One call at a time.
  void MarkReleased(const kube::Key& user);

  // Checks the server and its users if that is due, and otherwise takes a batch of marked
  // users. Returns when to call it again. One call at a time.
  absl::StatusOr<absl::Duration> Reconcile();

  // Whether it has neither a server nor users.
  bool IsUnused() const;

 private:
  absl::StatusOr<std::string> OwnerId(const view::AmqpServer& server);
  absl::Status CheckServer(const view::AmqpServer* server);
  absl::Status CheckBroker();
  void CheckVhosts(const view::AmqpServer& server);
  void MarkUsersOfCheck();
  void RunBatch(const view::AmqpServer* server, std::vector<kube::WorkQueue::Ticket> tickets,
                bool in_check);
  // Sets each user's `secrets`, and returns what keeps each from being reconciled now.
  std::vector<absl::Status> Observe(std::span<UserWork> batch);
  // One reconcile, or several if that is too large. Returns the users that an outage left
  // unplanned.
  std::span<UserWork> ReconcileInParts(std::span<UserWork> batch, bool read_all);
  // An error means that there was no plan, and that nothing was done.
  absl::Status ReconcileUsers(std::span<UserWork> batch, bool read_all);
  void NoteRepairs(const view::AmqpServer& server, const std::vector<UserWork>& batch) const;
  void NoteOutage(absl::Status outage);
  view::Health Health() const;
  absl::Status ReportServer(const view::AmqpServer& server);
  // With those that are moving away from it.
  std::vector<std::shared_ptr<const view::AmqpUser>> Users() const;
  // Those that its deletion waits for.
  std::vector<std::shared_ptr<const view::AmqpUser>> RemainingUsers() const;

  Runtime& runtime_;
  kube::Cache<view::AmqpServer>& servers_;
  const Service& service_;
  const kube::Key key_;

  kube::WorkQueue dirty_{kRetries};
  std::atomic<bool> server_changed_ = true;
  std::atomic<int> user_count_ = 0;
  CheckScope scope_;
  // When the users that MarkReleased() was last given are due.
  absl::Time release_at_ = absl::InfinitePast();

  // The rest belongs to Reconcile().
  std::string cluster_id_;
  std::string version_;
  // From the check that is beginning. Empty if that failed.
  std::string users_digest_;
  // The last that could be resolved, for this generation of the server.
  std::optional<Target> target_;
  int64_t checked_generation_ = 0;
  VhostsOutcome vhosts_;
  // Why the broker cannot be used, and how many tries in a row have said so.
  absl::Status outage_;
  int failures_ = 0;
  // By the wall clock, since the amqp service is told.
  std::optional<absl::Time> unreachable_at_;
  absl::Time next_check_ = absl::InfinitePast();
  // Until when the broker has asked to be left alone. Never after `next_check_`.
  absl::Time busy_until_ = absl::InfinitePast();
  // How many of those that the last check marked have not been in a batch since.
  size_t unchecked_ = 0;
  // Whether it marked all users.
  bool checks_all_ = true;
  // Only those that are not empty.
  absl::flat_hash_map<kube::Key, Memory> memories_;
};

}  // namespace lockstep::gateway::identities
