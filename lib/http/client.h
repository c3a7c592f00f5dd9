#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "lib/base/time.h"
#include "lib/http/endpoint.h"

namespace lockstep::http {

class CurlHandle;

struct Request {
  std::string method = "GET";
  // Sent as it is: encode each segment with UrlEncode().
  std::string url;
  std::vector<std::pair<std::string, std::string>> headers;
  std::string body;
  // For the whole exchange.
  absl::Duration timeout = absl::Seconds(30);
  size_t max_response_bytes = size_t{64} << 20;
  std::stop_token stop;
  // If set, the body of a 200 response goes here as it arrives, without limit, and not into
  // Response::body. Returning false ends the exchange, which is no error.
  std::function<bool(std::string_view chunk)> on_body;
};

struct Response {
  int status = 0;
  std::string body;
  std::optional<absl::Duration> retry_after;
};

// HTTP/1.1 with keep-alive. Thread-safe; each concurrent call has a connection of its own, so
// callers bound their concurrency. Follows no redirects.
class Client {
 public:
  static constexpr absl::Duration kIdleFor = absl::Seconds(20);

  explicit Client(absl::Clock& clock = MonotonicClock());
  ~Client();

  // Any HTTP status is a success. Errors have the reasons in endpoint.h and never quote the URL, a
  // header or a body.
  absl::StatusOr<Response> Send(const Route& route, const Request& request);

  // Closes the connections that have not been used for kIdleFor. Send() does so too, so only an
  // owner that may fall silent needs to call it.
  void CloseIdle();

 private:
  struct Idle {
    std::unique_ptr<CurlHandle> handle;
    absl::Time since;
  };

  std::unique_ptr<CurlHandle> Borrow();

  absl::Clock& clock_;
  absl::Mutex mu_;
  // The most recently used is last, and the likeliest to be connected.
  std::vector<Idle> idle_ ABSL_GUARDED_BY(mu_);
};

}  // namespace lockstep::http
