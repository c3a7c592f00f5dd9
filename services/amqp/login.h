#pragma once

#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "lib/http/endpoint.h"
#include "lib/process/address.h"
#include "services/amqp/handshake.h"

namespace lockstep::amqp {

// Proves logins for one batch. Thread-safe. A host that does not answer is not tried again, so it
// costs the batch one timeout and not one for each user.
class Prover {
 public:
  // REQUIRES: at least one host.
  Prover(std::vector<HostPort> hosts, bool tls, http::Route route, absl::Time deadline);
  // Closes the connections that are still open.
  ~Prover();

  // Opens a connection on the first host that answers. Errors name the host.
  absl::Status Prove(const Login& login);

 private:
  class Session;

  absl::Status ProveOn(const HostPort& host, const Login& login);
  // Null if none has been open since `time`.
  std::unique_ptr<Session> TakeOpenSince(absl::Time time);

  const std::vector<HostPort> hosts_;
  const bool tls_;
  const http::Route route_;
  const absl::Time deadline_;
  absl::Mutex mu_;
  // For each host, why it is left out.
  std::vector<absl::Status> failures_ ABSL_GUARDED_BY(mu_);
  // With the time at which each opened, oldest first.
  std::deque<std::pair<absl::Time, std::unique_ptr<Session>>> open_ ABSL_GUARDED_BY(mu_);
};

}  // namespace lockstep::amqp
