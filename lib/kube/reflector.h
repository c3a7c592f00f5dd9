#pragma once

#include <functional>
#include <stop_token>
#include <string>
#include <variant>

#include "absl/time/clock_interface.h"
#include "lib/base/time.h"
#include "lib/kube/client.h"
#include "lib/kube/store.h"

namespace lockstep::kube {

struct WatchOptions {
  // The server ends each watch after one to two times this. If it has not done so `silence_grace`
  // later, the connection is dead. Together they bound how long a stalled watch goes unnoticed.
  absl::Duration watch_timeout = absl::Minutes(5);
  absl::Duration silence_grace = absl::Seconds(5);
  absl::Duration first_backoff = absl::Milliseconds(800);
  absl::Duration longest_backoff = absl::Seconds(30);
  int page_size = 500;
  absl::Clock* clock = &MonotonicClock();
};

// Keeps one scope of a Store equal to the server, by listing and then watching. Not thread-safe.
class Reflector {
 public:
  struct Sink {
    Store* store;
    std::function<ObjectPtr(Json)> parse;
    std::function<void(const Changes&)> changed;
    // After each complete list, once its changes have been passed on.
    std::function<void()> listed;
  };

  Reflector(Client client, Resource resource, std::string scope, Sink sink, WatchOptions options);

  // Steps, with backoff after failures, until `stop`.
  void Run(std::stop_token stop);

  // One list, or one watch until it ends. A failed list leaves the store as it was.
  absl::Status Step(std::stop_token stop);

 private:
  struct Listing {};
  struct Watching {
    std::string version;
  };

  absl::Status List();
  absl::Status Watch(Watching& state, std::stop_token stop);
  void NoteContact() const;

  const Client client_;
  const Resource resource_;
  const std::string scope_;
  const Sink sink_;
  const WatchOptions options_;
  std::variant<Listing, Watching> state_;
};

}  // namespace lockstep::kube
