#pragma once

#include <cstddef>
#include <deque>
#include <optional>
#include <stop_token>
#include <utility>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock_interface.h"
#include "lib/base/time.h"
#include "lib/kube/resource.h"

namespace lockstep::kube {

struct QueueOptions {
  // A failing key waits the longer of its own doubling delay and its turn among all retries.
  absl::Duration first_retry = absl::Milliseconds(5);
  absl::Duration longest_retry = absl::Minutes(5);
  absl::Duration retry_spacing = absl::Milliseconds(100);
  int retry_burst = 100;
  absl::Clock* clock = &MonotonicClock();
};

// Keys that need work, first come first served. Thread-safe. Duplicates collapse, a key is never
// out twice at once, and a key that is added while it is out comes round once more.
class WorkQueue {
 public:
  // A key that is out. It must not outlive its queue. Dropping it without Succeed() or Fail() puts
  // the key straight back.
  class Ticket {
   public:
    Ticket(Ticket&& other) noexcept
        : queue_(std::exchange(other.queue_, nullptr)), key_(std::move(other.key_)) {}
    Ticket& operator=(Ticket&&) = delete;
    ~Ticket();

    const Key& key() const { return key_; }
    // Resets the key's backoff, and queues it again after `again_after`.
    void Succeed(absl::Duration again_after = absl::InfiniteDuration());
    // Queues the key again after its backoff.
    void Fail();

   private:
    friend class WorkQueue;
    Ticket(WorkQueue* queue, Key key) : queue_(queue), key_(std::move(key)) {}

    WorkQueue* queue_;
    Key key_;
  };

  explicit WorkQueue(QueueOptions options = {}) : options_(options) {}

  // Cuts short any delay or backoff that the key is waiting out.
  void Add(const Key& key);
  // Of two delays, the earlier wins.
  void AddAfter(const Key& key, absl::Duration delay);

  // Waits for a key. Empty on `stop`.
  std::optional<Ticket> Take(std::stop_token stop);
  // The keys that are due now, for work in batches. Does not wait.
  std::vector<Ticket> TakeDue(size_t most);

  // Zero if a key is due now, and infinite if none is queued.
  absl::Duration UntilNext() const;
  // How many keys are due.
  size_t size() const;

 private:
  void Release(const Key& key, absl::Duration again_after) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  absl::Duration Backoff(const Key& key) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void Schedule(const Key& key, absl::Duration delay) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void MakeDue(const Key& key) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void FireTimers() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  Ticket Pop() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  absl::Time NextTimer() const ABSL_SHARED_LOCKS_REQUIRED(mu_);

  const QueueOptions options_;
  mutable absl::Mutex mu_;
  // `line_` holds exactly the keys that are due and not out.
  absl::flat_hash_set<Key> due_ ABSL_GUARDED_BY(mu_);
  absl::flat_hash_set<Key> out_ ABSL_GUARDED_BY(mu_);
  std::deque<Key> line_ ABSL_GUARDED_BY(mu_);
  // Two views of the same timers. A key that is due has none.
  absl::flat_hash_map<Key, absl::Time> timer_of_ ABSL_GUARDED_BY(mu_);
  absl::btree_set<std::pair<absl::Time, Key>> timers_ ABSL_GUARDED_BY(mu_);
  absl::flat_hash_map<Key, int> failures_ ABSL_GUARDED_BY(mu_);
  // When all retries so far will have had their turn.
  absl::Time retries_booked_until_ ABSL_GUARDED_BY(mu_) = absl::InfinitePast();
};

}  // namespace lockstep::kube
