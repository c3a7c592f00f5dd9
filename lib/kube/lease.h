// Leader election on a Lease.
//
// This is not fencing. A leader that is paused between Leading() and its write can still write
// after a rival has taken over, so every write must be safe to arrive late.
#pragma once

#include <atomic>
#include <memory>
#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/clock_interface.h"
#include "lib/base/time.h"
#include "lib/kube/client.h"

namespace lockstep::kube {

struct LeaseOptions {
  Key lease;
  // Unique to this process.
  std::string identity;
  absl::Duration duration = absl::Seconds(15);
  // Below `duration`, so that we stop acting before a rival may start.
  absl::Duration renew_deadline = absl::Seconds(10);
  absl::Duration retry = absl::Seconds(2);
  absl::Clock* clock = &MonotonicClock();
};

// Only Remaining() and Leading() are thread-safe.
class Elector {
 public:
  // Uses connections of its own, so that busy workers cannot starve renewal.
  static absl::StatusOr<std::unique_ptr<Elector>> Make(Connection connection, LeaseOptions options);

  // Waits until we lead. False on `stop`.
  bool Acquire(std::stop_token stop);
  // Renews until `stop`, which returns OK, or until the lease is lost.
  absl::Status Hold(std::stop_token stop);
  // Lets a rival take over at once. Stop all work first.
  absl::Status Release();

  // How much longer the last renewal may be acted on.
  absl::Duration Remaining() const;
  bool Leading() const { return Remaining() > absl::ZeroDuration(); }

  // One attempt to take or renew the lease. False if a rival holds it.
  absl::StatusOr<bool> TryToLead();

 private:
  Elector(Connection connection, LeaseOptions options);
  Json Claimed(Json lease) const;
  void LeadUntil(absl::Time time) { lead_until_nanos_ = absl::ToUnixNanos(time); }

  const LeaseOptions options_;
  const Client client_;
  // The record as last seen, and when it last differed. Other machines' clocks are never trusted.
  Json observed_;
  absl::Time observed_at_;
  std::atomic<int64_t> lead_until_nanos_ = 0;
};

}  // namespace lockstep::kube
