#include "lib/kube/transport.h"

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/base/version.h"
#include "lib/kube/error.h"
#include "lib/process/metrics.h"

namespace lockstep::kube {
namespace {

constexpr absl::Duration kLongestRetryAfter = absl::Seconds(30);
// A page of 500 objects of the largest size that etcd stores is rare, but legal.
constexpr size_t kMaxResponseBytes = size_t{768} << 20;

const metrics::Counter kRequests("lockstep_kubernetes_requests_total",
                                 "Requests to the API server. Code 0 means no answer.");

std::string Url(const std::string& server, const Call& call) {
  std::string url = server + call.path;
  const char* separator = "?";
  for (const auto& [name, value] : call.query) {
    if (value.empty()) continue;
    absl::StrAppend(&url, std::exchange(separator, "&"), name, "=", UrlEncode(value));
  }
  return url;
}

absl::Status ErrorOf(const Call& call, const http::Response& response) {
  if (response.status / 100 == 2) return absl::OkStatus();
  absl::Status error =
      DecodeError(response.status, ParseJson(response.body).value_or(Json()), call.confidential);
  // The server's own message would name the account.
  const bool unnamed = call.confidential && !call.impersonate.empty();
  return unnamed && response.status == 403 ? WithContext(error, "as " + call.impersonate) : error;
}

// How long to wait before trying again, if that is safe and may help.
std::optional<absl::Duration> RetryDelay(const Call& call, int tries,
                                         const absl::StatusOr<http::Response>& response) {
  if (!response.ok()) {
    // A write may have landed before the connection broke.
    const bool again =
        call.method == "GET" && tries < 3 && ReasonOf(response.status()) == http::kConnectionLost;
    return again ? std::optional(absl::ZeroDuration()) : std::nullopt;
  }
  if (response->status == 401 && tries == 1) return absl::ZeroDuration();
  if (response->retry_after && (response->status == 429 || response->status >= 500)) {
    return std::min(*response->retry_after, kLongestRetryAfter);
  }
  return std::nullopt;
}

void AddImpersonation(const Impersonation& as, http::Request& request) {
  if (as.username.empty()) return;
  request.headers.emplace_back("Impersonate-User", as.username);
  if (!as.uid.empty()) request.headers.emplace_back("Impersonate-Uid", as.uid);
  for (const std::string& group : as.groups)
    request.headers.emplace_back("Impersonate-Group", group);
  for (const auto& [key, value] : as.extra) {
    request.headers.emplace_back("Impersonate-Extra-" + UrlEncode(key), value);
  }
}

}  // namespace

Transport::Transport(Connection connection, ClientOptions options)
    : connection_(std::move(connection)),
      options_(std::move(options)),
      turns_(options_.max_in_flight) {}

absl::StatusOr<Json> Transport::Send(const Call& call, JsonFilter filter) {
  filter.cuts_deep_values = true;
  for (int tries = 1;; ++tries) {
    const absl::StatusOr<http::Response> response = AttemptInTurn(call);
    const std::optional<absl::Duration> delay = RetryDelay(call, tries, response);
    if (delay && tries <= options_.max_retries &&
        SleepFor(*delay, options_.stop, *options_.clock)) {
      continue;
    }
    RETURN_IF_ERROR(response.status());
    RETURN_IF_ERROR(ErrorOf(call, *response));
    absl::StatusOr<Json> body = ParseJson(response->body, filter);
    if (body.ok()) return body;
    return absl::UnavailableError(
        absl::StrCat("the API server's answer is ", body.status().message()));
  }
}

absl::Status Transport::Stream(const Call& call, absl::Duration timeout, std::stop_token stop,
                               std::function<bool(std::string_view)> on_body) {
  // A pooled connection would keep the buffers of earlier writes for as long as watches renew it.
  http::Client own;
  ASSIGN_OR_RETURN(
      const http::Response response,
      Attempt(own, call, {.timeout = timeout, .stop = stop, .on_body = std::move(on_body)}));
  if (response.retry_after) {
    SleepFor(std::min(*response.retry_after, kLongestRetryAfter), stop, *options_.clock);
  }
  return ErrorOf(call, response);
}

absl::StatusOr<http::Response> Transport::AttemptInTurn(const Call& call) {
  turns_.acquire();
  const absl::Cleanup release = [this] { turns_.release(); };
  if (call.method != "GET" && options_.may_write) RETURN_IF_ERROR(options_.may_write());
  return Attempt(http_, call,
                 {.timeout = options_.timeout,
                  .max_response_bytes = kMaxResponseBytes,
                  .stop = options_.stop});
}

absl::StatusOr<http::Response> Transport::Attempt(http::Client& client, const Call& call,
                                                  http::Request request) {
  ASSIGN_OR_RETURN(const auto credentials, connection_.credentials->Get());
  request.method = call.method;
  request.url = Url(connection_.server, call);
  request.body = call.body;
  request.headers = {{"Accept", call.accept},
                     {"User-Agent", absl::StrCat(options_.user_agent, "/", Version())}};
  if (!call.body.empty()) request.headers.emplace_back("Content-Type", call.content_type);
  AddImpersonation(call.impersonate.empty() ? connection_.impersonation
                                            : Impersonation{.username = call.impersonate},
                   request);
  if (!credentials->token.empty()) {
    request.headers.emplace_back("Authorization", "Bearer " + credentials->token.Reveal());
  }
  absl::StatusOr<http::Response> response =
      client.Send({.tls = credentials->tls, .proxy_url = connection_.proxy_url}, request);
  const int code = response.ok() ? response->status : 0;
  kRequests.Add({{"method", call.method}, {"code", absl::StrCat(code)}});
  if (code == 401 || ReasonOf(response.status()) == http::kTlsFailed) {
    connection_.credentials->Expire();
  }
  if (response.ok()) return response;
  return WithContext(response.status(), "the API server at " + connection_.server);
}

}  // namespace lockstep::kube
