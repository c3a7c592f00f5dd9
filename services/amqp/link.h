// What all calls to one broker share within a replica: its connections, and the limits on their
// use.
#pragma once

#include <cstddef>
#include <future>
#include <list>
#include <memory>
#include <semaphore>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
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

  // Runs `close` on a thread of its own, for test logins of these users that outlast their call.
  void CloseLater(absl::flat_hash_set<std::string> usernames, absl::AnyInvocable<void()> close);

  // Waits until those of these users are closed, so that none is taken for a workload's connection.
  void AwaitClosed(const std::vector<std::string>& usernames, absl::Time deadline);

 private:
  struct Entry {
    std::shared_ptr<Link> link;
    absl::Time used;
  };

  struct Closing {
    absl::flat_hash_set<std::string> usernames;
    // Destroying its last copy joins the thread.
    std::shared_future<void> done;
  };

  absl::Mutex mu_;
  absl::flat_hash_map<std::string, Entry> entries_ ABSL_GUARDED_BY(mu_);
  std::list<Closing> closing_ ABSL_GUARDED_BY(mu_);
};

}  // namespace lockstep::amqp
