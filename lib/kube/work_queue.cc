#include "lib/kube/work_queue.h"

#include <algorithm>

#include "lib/base/stop.h"

namespace lockstep::kube {

WorkQueue::Ticket::~Ticket() {
  if (queue_ == nullptr) return;
  const absl::MutexLock lock(queue_->mu_);
  queue_->Release(key_, absl::ZeroDuration());
}

void WorkQueue::Ticket::Succeed(absl::Duration again_after) {
  WorkQueue& queue = *std::exchange(queue_, nullptr);
  const absl::MutexLock lock(queue.mu_);
  queue.failures_.erase(key_);
  queue.Release(key_, again_after);
}

void WorkQueue::Ticket::Fail() {
  WorkQueue& queue = *std::exchange(queue_, nullptr);
  const absl::MutexLock lock(queue.mu_);
  queue.Release(key_, queue.Backoff(key_));
}

void WorkQueue::Add(const Key& key) { AddAfter(key, absl::ZeroDuration()); }

void WorkQueue::AddAfter(const Key& key, absl::Duration delay) {
  const absl::MutexLock lock(mu_);
  Schedule(key, delay);
}

std::optional<WorkQueue::Ticket> WorkQueue::Take(std::stop_token stop) {
  const auto wake = WakeOnStop(mu_, stop);
  const absl::MutexLock lock(mu_);
  while (!stop.stop_requested()) {
    FireTimers();
    if (!line_.empty()) return Pop();
    const absl::Time next = NextTimer();
    const auto changed = [&]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
      return !line_.empty() || NextTimer() < next || stop.stop_requested();
    };
    options_.clock->AwaitWithDeadline(&mu_, absl::Condition(&changed), next);
  }
  return std::nullopt;
}

std::vector<WorkQueue::Ticket> WorkQueue::TakeDue(size_t most) {
  std::vector<Ticket> tickets;
  const absl::MutexLock lock(mu_);
  FireTimers();
  while (tickets.size() < most && !line_.empty()) tickets.push_back(Pop());
  return tickets;
}

absl::Duration WorkQueue::UntilNext() const {
  const absl::MutexLock lock(mu_);
  if (!line_.empty()) return absl::ZeroDuration();
  return std::max(absl::ZeroDuration(), NextTimer() - options_.clock->TimeNow());
}

size_t WorkQueue::size() const {
  const absl::MutexLock lock(mu_);
  return due_.size();
}

void WorkQueue::Release(const Key& key, absl::Duration again_after) {
  out_.erase(key);
  if (due_.contains(key)) line_.push_back(key);
  Schedule(key, again_after);
}

absl::Duration WorkQueue::Backoff(const Key& key) {
  const absl::Time now = options_.clock->TimeNow();
  const absl::Time full_bucket = now - options_.retry_burst * options_.retry_spacing;
  retries_booked_until_ =
      std::min(std::max(retries_booked_until_, full_bucket) + options_.retry_spacing,
               now + options_.longest_retry);
  return std::max(retries_booked_until_ - now,
                  ExponentialDelay(++failures_[key], options_.first_retry, options_.longest_retry));
}

void WorkQueue::Schedule(const Key& key, absl::Duration delay) {
  if (due_.contains(key) || delay == absl::InfiniteDuration()) return;
  if (delay <= absl::ZeroDuration()) return MakeDue(key);
  const absl::Time when = options_.clock->TimeNow() + delay;
  const auto [timer, is_new] = timer_of_.try_emplace(key, when);
  if (!is_new) {
    if (timer->second <= when) return;
    timers_.erase({std::exchange(timer->second, when), key});
  }
  timers_.emplace(when, key);
}

void WorkQueue::MakeDue(const Key& key) {
  if (const auto timer = timer_of_.extract(key)) timers_.erase({timer.mapped(), key});
  due_.insert(key);
  if (!out_.contains(key)) line_.push_back(key);
}

void WorkQueue::FireTimers() {
  const absl::Time now = options_.clock->TimeNow();
  // A copy, since MakeDue() erases the timer that holds the key.
  while (NextTimer() <= now) MakeDue(Key(timers_.begin()->second));
}

WorkQueue::Ticket WorkQueue::Pop() {
  Key key = std::move(line_.front());
  line_.pop_front();
  due_.erase(key);
  out_.insert(key);
  return {this, std::move(key)};
}

absl::Time WorkQueue::NextTimer() const {
  return timers_.empty() ? absl::InfiniteFuture() : timers_.begin()->first;
}

}  // namespace lockstep::kube
