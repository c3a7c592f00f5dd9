// What all calls to one broker share within a replica: its connections, and the limits on their
// use.
#pragma once

#include <cstddef>
#include <future>
#include <list>
#include <memory>
#include <semaphore>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "lib/http/client.h"

namespace lockstep::amqp {

// How many requests one replica sends to one broker at once. More are no faster.
inline constexpr size_t kBrokerConcurrency = 16;

// Keeps requests away from a broker for as long as it has asked. Thread-safe.
class Throttle {
 public:
  // For an answer without Retry-After.
  static constexpr absl::Duration kShortestPause = absl::Seconds(1);
  // Revocations and repairs wait too, so a broker cannot put them off for longer.
  static constexpr absl::Duration kLongestPause = absl::Minutes(5);

  // Starts a pause, and returns as Check() does, if the answer says that the broker is busy.
  absl::Status Observe(const http::Response& response, absl::Time now);

  // BrokerBusy during a pause, with the time that is left as its rpc::RetryAfterOf().
  absl::Status Check(absl::Time now) const;

 private:
  mutable absl::Mutex mu_;
  absl::Time paused_until_ ABSL_GUARDED_BY(mu_) = absl::InfinitePast();
  int http_status_ ABSL_GUARDED_BY(mu_) = 0;
};

struct Link {
  http::Client client;
  std::counting_semaphore<kBrokerConcurrency> slots{kBrokerConcurrency};
  Throttle throttle;
};

// A link for each broker that was used lately. Thread-safe.
class Links {
 public:
  std::shared_ptr<Link> To(const std::string& url);

  // Runs `close` on a thread of its own, for connections that outlast their call.
  void CloseLater(absl::AnyInvocable<void()> close);

 private:
  struct Entry {
    std::shared_ptr<Link> link;
    absl::Time used;
  };

  absl::Mutex mu_;
  absl::flat_hash_map<std::string, Entry> entries_ ABSL_GUARDED_BY(mu_);
  // Destroying one joins its thread.
  std::list<std::future<void>> closing_ ABSL_GUARDED_BY(mu_);
};

}  // namespace lockstep::amqp
