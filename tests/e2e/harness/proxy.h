// Loopback proxies that inject faults. Thread-safe. Each ends its connections when destroyed.
#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "lib/base/json.h"
#include "lib/http/client.h"
#include "tests/e2e/harness/socket.h"

namespace lockstep::e2e {

// Forwards bytes, so it suits AMQP, gRPC and TLS.
class TcpProxy {
 public:
  enum class Mode {
    kForward,
    // Connections stay open, and nothing passes until the mode changes.
    kStall,
    // Open connections are cut, and new ones closed at once.
    kRefuse,
  };

  // `upstream` is 127.0.0.1 and a port.
  explicit TcpProxy(const std::string& upstream);

  std::string address() const { return server_.address(); }
  void SetMode(Mode mode);

 private:
  void Relay(const Socket& client, std::stop_token stop);

  const int upstream_port_;
  std::atomic<Mode> mode_ = Mode::kForward;
  SocketServer server_;
};

struct ProxiedRequest {
  std::string method;
  // With the query, as it was sent.
  std::string path;
  std::string body;
  // Names are in lower case.
  std::vector<std::pair<std::string, std::string>> headers;
};

// What to do with one request. The default forwards it.
struct Fault {
  // Waited out first. InfiniteDuration() hangs until the proxy ends or cuts its connections.
  absl::Duration delay;
  // If not 0, the proxy answers by itself, with this body and these header lines.
  int status = 0;
  std::string body;
  std::vector<std::string> headers;
  // Close the connection before the request lands, or after it has landed.
  bool drop_request = false;
  bool drop_reply = false;
  // If set, each may change a JSON body on its way: the request's, or that of a 200 reply.
  std::function<void(Json&)> edit_request;
  std::function<void(Json&)> edit_reply;
};

// Speaks plain HTTP/1.1 to its clients, and streams watches.
//
//   HttpProxy proxy(broker().management_url);
//   proxy.Intercept([](const ProxiedRequest& r) { return Fault{.status = r.method == "PUT" ? 500 :
//   0}; });
class HttpProxy {
 public:
  // Runs on many threads at once, and may block.
  using Rule = std::function<Fault(const ProxiedRequest&)>;

  explicit HttpProxy(std::string upstream_url) : HttpProxy(std::move(upstream_url), "", "") {}

  // In front of the API server, acting as the user of `kubeconfig`, one of the sandbox's.
  static HttpProxy ToApiServer(const std::string& kubeconfig);
  // The same, as the gateway's user.
  static HttpProxy ForGateway();
  // The path of a kubeconfig that leads to this proxy.
  std::string WriteKubeconfig() const;

  std::string url() const { return "http://" + server_.address(); }
  // Null forwards everything.
  void Intercept(Rule rule);
  void CutConnections() { server_.CutConnections(); }

  // All that arrived, in order, and those of them that are not GET.
  std::vector<ProxiedRequest> Requests() const;
  std::vector<ProxiedRequest> Writes() const;

 private:
  HttpProxy(std::string upstream_url, std::string ca_pem, std::string token);
  // Returns whether the connection can be used again.
  bool Answer(const Socket& client, const ProxiedRequest& request, std::stop_token stop);

  const std::string upstream_url_;
  const http::Route route_;
  const std::string token_;
  http::Client upstream_;
  mutable absl::Mutex mu_;
  Rule rule_ ABSL_GUARDED_BY(mu_);
  std::vector<ProxiedRequest> requests_ ABSL_GUARDED_BY(mu_);
  SocketServer server_;
};

// The way to the API server for a gateway whose cache of `plural`, such as "pods", learns of no
// change after its first list.
class StalledWatch {
 public:
  explicit StalledWatch(std::string_view plural);

  // For the gateway.
  std::string flag() const { return "--kubeconfig=" + proxy_.WriteKubeconfig(); }
  // Lets the watch catch up.
  void End();

 private:
  HttpProxy proxy_ = HttpProxy::ForGateway();
};

}  // namespace lockstep::e2e
