#include "tests/e2e/harness/proxy.h"

#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "lib/base/time.h"
#include "tests/e2e/harness/command.h"
#include "tests/e2e/harness/sandbox.h"

namespace lockstep::e2e {
namespace {

// Reads one request, with a Content-Length or no body. `buffer` carries bytes between calls.
std::optional<ProxiedRequest> ReadRequest(const Socket& client, std::string& buffer) {
  const auto read_more = [&] {
    const std::string more = client.Receive();
    buffer += more;
    return !more.empty();
  };
  while (!absl::StrContains(buffer, "\r\n\r\n")) {
    if (!read_more()) return std::nullopt;
  }
  const size_t head_size = buffer.find("\r\n\r\n");
  const std::vector<std::string> lines = absl::StrSplit(buffer.substr(0, head_size), "\r\n");
  buffer.erase(0, head_size + 4);

  const std::pair<std::string, std::string> start = absl::StrSplit(lines.front(), ' ');
  ProxiedRequest request{.method = start.first, .path = start.second};
  size_t length = 0;
  for (size_t i = 1; i < lines.size(); ++i) {
    std::pair<std::string, std::string> header = absl::StrSplit(lines[i], absl::MaxSplits(": ", 1));
    absl::AsciiStrToLower(&header.first);
    if (header.first == "content-length") length = std::stoul(header.second);
    request.headers.push_back(std::move(header));
  }
  while (buffer.size() < length) {
    if (!read_more()) return std::nullopt;
  }
  request.body = buffer.substr(0, length);
  buffer.erase(0, length);
  return request;
}

std::string Head(int status, const std::vector<std::string>& headers) {
  std::string head = absl::StrCat("HTTP/1.1 ", status, " -\r\nContent-Type: application/json\r\n");
  for (const std::string& header : headers) absl::StrAppend(&head, header, "\r\n");
  return head + "\r\n";
}

bool Reply(const Socket& client, int status, const std::string& body,
           std::vector<std::string> headers = {}) {
  headers.push_back(absl::StrCat("Content-Length: ", body.size()));
  return client.Send(Head(status, headers) + body);
}

std::string Edited(const std::string& body, const std::function<void(Json&)>& edit) {
  if (!edit || body.empty()) return body;
  Json json = Json::parse(body);
  edit(json);
  return DumpJson(json);
}

// Replies are passed on as plain JSON, so nothing else may be asked for.
bool IsNotForwarded(const std::pair<std::string, std::string>& header) {
  const std::string& name = header.first;
  return name == "host" || name == "content-length" || name == "accept-encoding" ||
         name == "expect" || name == "connection" ||
         (name == "accept" && absl::StrContains(header.second, "protobuf"));
}

}  // namespace

TcpProxy::TcpProxy(const std::string& upstream)
    : upstream_port_(std::stoi(upstream.substr(upstream.rfind(':') + 1))),
      server_(std::bind_front(&TcpProxy::Relay, this)) {}

void TcpProxy::SetMode(Mode mode) {
  mode_ = mode;
  if (mode == Mode::kRefuse) server_.CutConnections();
}

void TcpProxy::Relay(const Socket& client, std::stop_token stop) {
  if (mode_ == Mode::kRefuse) return;
  const Socket upstream = Socket::ToLoopback(upstream_port_);
  const std::stop_callback cut(stop, [&] { upstream.Shutdown(); });
  const auto pump = [&](const Socket& from, const Socket& to) {
    std::string bytes;
    do {
      bytes = from.Receive();
      while (mode_ == Mode::kStall && SleepFor(absl::Milliseconds(20), stop)) {
      }
    } while (!bytes.empty() && to.Send(bytes));
    to.Shutdown();
  };
  const std::jthread replies([&] { pump(upstream, client); });
  pump(client, upstream);
}

HttpProxy::HttpProxy(std::string upstream_url, std::string ca_pem, std::string token)
    : upstream_url_(std::move(upstream_url)),
      route_{.tls = {.ca_pem = std::move(ca_pem)}},
      token_(std::move(token)),
      server_([this](const Socket& client, std::stop_token stop) {
        std::string buffer;
        while (const std::optional<ProxiedRequest> request = ReadRequest(client, buffer)) {
          if (!Answer(client, *request, stop)) return;
        }
      }) {}

HttpProxy HttpProxy::ToApiServer(const std::string& kubeconfig) {
  const Json config = Json::parse(ReadText(kubeconfig));
  const Json& cluster = At(config["clusters"][0], "cluster");
  return {StringAt(cluster, "server"), ReadText(StringAt(cluster, "certificate-authority")),
          StringAt(config["users"][0], "user", "token")};
}

HttpProxy HttpProxy::ForGateway() {
  return ToApiServer(StringAt(Sandbox::Get().State(), "gateway_kubeconfig"));
}

std::string HttpProxy::WriteKubeconfig() const {
  return WriteFile(NewFolder() / "kubeconfig", absl::StrCat(R"(
apiVersion: v1
kind: Config
current-context: proxy
contexts: [{name: proxy, context: {cluster: proxy, user: proxy}}]
users: [{name: proxy, user: {}}]
clusters: [{name: proxy, cluster: {server: ")",
                                                            url(), "\"}}]\n"));
}

void HttpProxy::Intercept(Rule rule) {
  const absl::MutexLock lock(mu_);
  rule_ = std::move(rule);
}

std::vector<ProxiedRequest> HttpProxy::Requests() const {
  const absl::MutexLock lock(mu_);
  return requests_;
}

std::vector<ProxiedRequest> HttpProxy::Writes() const {
  std::vector<ProxiedRequest> requests = Requests();
  std::erase_if(requests, [](const ProxiedRequest& request) { return request.method == "GET"; });
  return requests;
}

bool HttpProxy::Answer(const Socket& client, const ProxiedRequest& request, std::stop_token stop) {
  Rule rule;
  {
    const absl::MutexLock lock(mu_);
    requests_.push_back(request);
    rule = rule_;
  }
  const Fault fault = rule ? rule(request) : Fault{};
  if (!SleepFor(fault.delay, stop) || fault.drop_request) return false;
  if (fault.status != 0) return Reply(client, fault.status, fault.body, fault.headers);

  http::Request forwarded{.method = request.method,
                          .url = upstream_url_ + request.path,
                          .headers = request.headers,
                          .body = Edited(request.body, fault.edit_request),
                          .timeout = absl::Hours(1),
                          .stop = stop};
  std::erase_if(forwarded.headers, IsNotForwarded);
  if (!token_.empty()) forwarded.headers.emplace_back("Authorization", "Bearer " + token_);
  bool streaming = false;
  if (absl::StrContains(request.path, "watch=")) {
    forwarded.on_body = [&](std::string_view chunk) {
      if (fault.drop_reply) return false;
      if (!std::exchange(streaming, true)) client.Send(Head(200, {"Connection: close"}));
      return client.Send(chunk);
    };
  }
  const absl::StatusOr<http::Response> response = upstream_.Send(route_, forwarded);
  if (!response.ok() || streaming || fault.drop_reply) return false;
  return Reply(client, response->status,
               response->status == 200 ? Edited(response->body, fault.edit_reply) : response->body);
}

StalledWatch::StalledWatch(std::string_view plural) {
  proxy_.Intercept([collection = absl::StrCat("/", plural, "?")](const ProxiedRequest& request) {
    const bool stalls =
        absl::StrContains(request.path, collection) && absl::StrContains(request.path, "watch=");
    return Fault{.delay = stalls ? absl::InfiniteDuration() : absl::ZeroDuration()};
  });
}

void StalledWatch::End() {
  proxy_.Intercept(nullptr);
  proxy_.CutConnections();
}

}  // namespace lockstep::e2e
