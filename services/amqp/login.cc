#include "services/amqp/login.h"

#include <poll.h>

#include <algorithm>
#include <array>

#include "absl/time/clock.h"
#include "lib/base/status.h"
#include "lib/base/time.h"
#include "lib/http/curl_handle.h"
#include "lib/process/metrics.h"
#include "services/amqp/reasons.h"

namespace lockstep::amqp {
namespace {

// RabbitMQ gives a client as long.
constexpr absl::Duration kHandshakeTimeout = absl::Seconds(10);

// RabbitMQ records a connection's start and end in two racing processes. If the end wins, it lists
// the connection, and counts it against the user's limit, until it restarts.
constexpr absl::Duration kLinger = absl::Milliseconds(50);
constexpr absl::Duration kCloseTimeout = absl::Seconds(1);

const metrics::Counter kLogins("lockstep_broker_logins_total", "AMQP logins tried, by outcome.");

// A connected socket, with libcurl doing TLS.
class Stream {
 public:
  Stream(CURL* easy, absl::Time deadline) : easy_(easy), deadline_(deadline) {
    curl_easy_getinfo(easy, CURLINFO_ACTIVESOCKET, &socket_);
  }

  // False once the peer has hung up or time has run out.
  bool Send(std::string_view bytes) {
    while (!bytes.empty()) {
      size_t sent = 0;
      const CURLcode code = curl_easy_send(easy_, bytes.data(), bytes.size(), &sent);
      if (code != CURLE_OK && (code != CURLE_AGAIN || !Await(POLLOUT))) return false;
      bytes.remove_prefix(sent);
    }
    return true;
  }

  // Empty once the peer has hung up or time has run out. Valid until the next call.
  std::string_view Receive() {
    while (!timed_out()) {
      size_t received = 0;
      const CURLcode code = curl_easy_recv(easy_, buffer_.data(), buffer_.size(), &received);
      if (code == CURLE_OK) return {buffer_.data(), received};
      if (code != CURLE_AGAIN || !Await(POLLIN)) break;
    }
    return "";
  }

 private:
  bool timed_out() const { return absl::Now() >= deadline_; }

  bool Await(short event) const {
    const int64_t left = absl::ToInt64Milliseconds(deadline_ - absl::Now());
    pollfd wanted{.fd = socket_, .events = event};
    poll(&wanted, 1, static_cast<int>(std::max<int64_t>(left + 1, 0)));
    return !timed_out();
  }

  CURL* const easy_;
  const absl::Time deadline_;
  curl_socket_t socket_ = CURL_SOCKET_BAD;
  std::array<char, 4096> buffer_{};
};

// Whether it is the broker's answer about this user, and not a fault of the host.
bool IsVerdict(const absl::Status& status) {
  const std::string reason = ReasonOf(status);
  return status.ok() || reason == kLoginRefused || reason == kVhostRefused ||
         reason == kBrokerError;
}

}  // namespace

class Prover::Session {
 public:
  explicit Session(const Login& login) : handshake_(login) {}

  absl::Status Open(const std::string& url, const http::Route& route, absl::Time deadline) {
    RETURN_IF_ERROR(handle_.Prepare(url, route, deadline - absl::Now()));
    curl_easy_setopt(handle_.get(), CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(handle_.get(), CURLOPT_SSL_ENABLE_ALPN, 0L);
    RETURN_IF_ERROR(handle_.Perform({}));
    Converse(std::string(Handshake::Greeting()), deadline);
    absl::Status outcome = handshake_.Outcome();
    if (ReasonOf(outcome) != http::kConnectionLost || absl::Now() < deadline) return outcome;
    return WithReason(absl::DeadlineExceededError("no answer in time"), http::kTimedOut);
  }

  // Hanging up without this would put a warning in the broker's log.
  void Close(absl::Time deadline) {
    if (handshake_.open()) Converse(handshake_.Close(), deadline);
  }

 private:
  void Converse(std::string reply, absl::Time deadline) {
    Stream stream(handle_.get(), deadline);
    while (stream.Send(reply) && !handshake_.open() && !handshake_.finished()) {
      const std::string_view bytes = stream.Receive();
      if (bytes.empty()) return;
      reply = handshake_.Receive(bytes);
    }
  }

  http::CurlHandle handle_;
  Handshake handshake_;
};

Prover::Prover(std::vector<HostPort> hosts, bool tls, http::Route route, absl::Time deadline)
    : hosts_(std::move(hosts)),
      tls_(tls),
      route_(std::move(route)),
      deadline_(deadline),
      failures_(hosts_.size()) {}

Prover::~Prover() {
  const absl::Time deadline = absl::Now() + kCloseTimeout;
  for (auto& [opened, session] : open_) {
    absl::SleepFor(opened + kLinger - MonotonicClock().TimeNow());
    session->Close(deadline);
  }
}

absl::Status Prover::Prove(const Login& login) {
  for (size_t i = 0; i < hosts_.size(); ++i) {
    {
      const absl::MutexLock lock(mu_);
      if (!failures_[i].ok()) continue;
    }
    absl::Status status = ProveOn(hosts_[i], login);
    kLogins.Add({{"outcome", status.ok() ? "ok" : ReasonOf(status, "Error")}});
    if (!status.ok()) status = WithContext(status, "logging in at " + hosts_[i].ToString());
    if (IsVerdict(status)) return status;
    const absl::MutexLock lock(mu_);
    failures_[i] = std::move(status);
  }
  const absl::MutexLock lock(mu_);
  return failures_.front();
}

absl::Status Prover::ProveOn(const HostPort& host, const Login& login) {
  while (const auto earlier = TakeOpenSince(MonotonicClock().TimeNow() - kLinger)) {
    earlier->Close(absl::Now() + kCloseTimeout);
  }
  auto session = std::make_unique<Session>(login);
  // The scheme only chooses TLS: libcurl sends no request.
  RETURN_IF_ERROR(session->Open((tls_ ? "https://" : "http://") + host.ToString(), route_,
                                std::min(deadline_, absl::Now() + kHandshakeTimeout)));
  const absl::MutexLock lock(mu_);
  open_.emplace_back(MonotonicClock().TimeNow(), std::move(session));
  return absl::OkStatus();
}

std::unique_ptr<Prover::Session> Prover::TakeOpenSince(absl::Time time) {
  const absl::MutexLock lock(mu_);
  if (open_.empty() || open_.front().first > time) return nullptr;
  std::unique_ptr<Session> session = std::move(open_.front().second);
  open_.pop_front();
  return session;
}

}  // namespace lockstep::amqp
