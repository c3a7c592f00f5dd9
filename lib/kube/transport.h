#pragma once

#include <functional>
#include <semaphore>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/clock_interface.h"
#include "lib/base/json_reader.h"
#include "lib/base/time.h"
#include "lib/http/client.h"
#include "lib/kube/connection.h"

namespace lockstep::kube {

struct ClientOptions {
  std::string user_agent = "lockstep";
  absl::Duration timeout = absl::Seconds(30);
  // Requests at once, watches aside, so that we starve no other client of the server.
  int max_in_flight = 24;
  // How often to obey Retry-After for one request.
  int max_retries = 10;
  // Cancels running requests and refuses new ones.
  std::stop_token stop;
  // If set, it is asked just before each write is sent, and can refuse it.
  std::function<absl::Status()> may_write;
  absl::Clock* clock = &MonotonicClock();
};

struct Call {
  std::string method = "GET";
  // Already encoded.
  std::string path;
  // Entries with empty values are left out.
  std::vector<std::pair<std::string, std::string>> query;
  std::string body;
  std::string content_type = "application/json";
  std::string accept = "application/json";
  std::string impersonate;
  // The server may echo secrets in an error.
  bool confidential = false;
};

// Authenticates requests, bounds them, and retries those that the server did not act on.
// Thread-safe. Errors are those of error.h and lib/http/endpoint.h.
class Transport {
 public:
  Transport(Connection connection, ClientOptions options);

  // Always with JsonFilter::cuts_deep_values.
  absl::StatusOr<Json> Send(const Call& call, JsonFilter filter = {});

  // Passes on the body as it arrives, until the server ends it or `on_body` returns false.
  absl::Status Stream(const Call& call, absl::Duration timeout, std::stop_token stop,
                      std::function<bool(std::string_view)> on_body);

  void CloseIdle() { http_.CloseIdle(); }

  const Connection& connection() const { return connection_; }

 private:
  absl::StatusOr<http::Response> Attempt(http::Client& client, const Call& call,
                                         http::Request request);
  absl::StatusOr<http::Response> AttemptInTurn(const Call& call);

  const Connection connection_;
  const ClientOptions options_;
  http::Client http_;
  std::counting_semaphore<> turns_;
};

}  // namespace lockstep::kube
