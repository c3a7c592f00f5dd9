#include "lib/rpc/client.h"

#include <netdb.h>

#include <array>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "lib/base/log.h"
#include "lib/base/time.h"
#include "lib/process/address.h"
#include "lib/process/metrics.h"
#include "lib/rpc/load.h"
#include "lib/rpc/retry_after.h"
#include "lib/rpc/wire.h"

namespace lockstep::rpc {
namespace {

constexpr int kAttempts = 8;

const metrics::Counter kCalls("lockstep_rpc_sent_total", "gRPC calls made, by their final code.");

std::vector<std::string> Addresses(const Target& target) {
  return absl::StrSplit(target.address, ',');
}

absl::Status ResolveInto(std::string_view text, std::set<std::string>& replicas) {
  ASSIGN_OR_RETURN(const HostPort address, ParseHostPort(text));
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(address.host.c_str(), nullptr, &hints, &found)) {
    return absl::UnavailableError(absl::StrCat(address.host, ": ", gai_strerror(error)));
  }
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    std::array<char, NI_MAXHOST> ip{};
    if (getnameinfo(entry->ai_addr, entry->ai_addrlen, ip.data(), ip.size(), nullptr, 0,
                    NI_NUMERICHOST) == 0) {
      replicas.insert(HostPort{ip.data(), address.port}.ToString());
    }
  }
  freeaddrinfo(found);
  return absl::OkStatus();
}

std::shared_ptr<grpc::Channel> Channel(
    const Target& target, const std::string& uri,
    grpc::ChannelArguments arguments = grpc::ChannelArguments()) {
  arguments.SetLoadBalancingPolicyName("round_robin");
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  // Certificates name the service, whichever replica is dialled.
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, Addresses(target).front());
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // Nothing reads its history, which grows with each reconnection.
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 10'000);
  return grpc::CreateCustomChannel(uri, target.credentials, arguments);
}

// gRPC takes a list only as IP addresses of one family.
std::string ListUri(std::vector<std::string> replicas) {
  const auto is_v6 = [](const std::string& replica) { return replica.starts_with('['); };
  const bool only_v6 = std::ranges::all_of(replicas, is_v6);
  if (!only_v6) std::erase_if(replicas, is_v6);
  return absl::StrCat(only_v6 ? "ipv6:" : "ipv4:", absl::StrJoin(replicas, ","));
}

// Empty if absent.
std::string TrailerOf(const grpc::ClientContext& context, const char* key) {
  const auto& trailers = context.GetServerTrailingMetadata();
  const auto entry = trailers.find(key);
  return entry == trailers.end() ? "" : std::string(entry->second.data(), entry->second.size());
}

absl::Status ToStatus(const Target& target, const grpc::Status& result,
                      const grpc::ClientContext& context) {
  absl::Status status(static_cast<absl::StatusCode>(result.error_code()), result.error_message());
  if (status.ok()) return status;
  const std::string reason = TrailerOf(context, kReasonKey);
  if (uint32_t wait = 0; absl::SimpleAtoi(TrailerOf(context, kRetryAfterKey), &wait)) {
    status = WithRetryAfter(std::move(status), absl::Milliseconds(wait));
  }
  // Another replica, or a later try, may have room. Only a message's size is certain to fail again.
  if (absl::IsResourceExhausted(status) && (reason.empty() || reason == kOverloaded)) {
    if (absl::StrContains(status.message(), "larger than max"))
      return WithReason(status, kCallTooLarge);
    return WithReason(absl::UnavailableError(absl::StrCat("the ", target.service, " service at ",
                                                          target.address, " is overloaded")),
                      kServiceUnavailable);
  }
  if (!reason.empty()) return WithReason(status, reason);
  if (!absl::IsUnavailable(status) && !absl::IsDeadlineExceeded(status)) return status;
  // gRPC's own text varies from call to call, which would rewrite conditions for ever.
  log::Debug("no answer", {{"service", target.service}, {"error", status.message()}});
  return WithReason(absl::Status(status.code(), absl::StrCat("the ", target.service, " service at ",
                                                             target.address, " does not answer")),
                    kServiceUnavailable);
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ResolveReplicas(const Target& target) {
  std::set<std::string> replicas;
  for (const std::string& address : Addresses(target)) {
    RETURN_IF_ERROR(ResolveInto(address, replicas));
  }
  return std::vector(replicas.begin(), replicas.end());
}

absl::StatusOr<std::shared_ptr<grpc::Channel>> Dial(const Target& target) {
  const std::string flag = absl::StrCat("--", target.service, "-address");
  if (Addresses(target).size() == 1) {
    RETURN_IF_ERROR(WithContext(ParseHostPort(target.address).status(), flag));
    return Channel(target, "dns:///" + target.address);
  }
  ASSIGN_OR_RETURN(std::vector<std::string> replicas, ResolveReplicas(target),
                   WithContext(_, flag));
  return Channel(target, ListUri(std::move(replicas)));
}

std::shared_ptr<grpc::Channel> DialReplica(const Target& target, const std::string& replica) {
  // To be able to retry a stream, gRPC would keep every message that was sent on it, for hours.
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  return Channel(target, ListUri({replica}), arguments);
}

absl::Status Invoke(const Target& target, absl::Duration timeout,
                    absl::FunctionRef<grpc::Status(grpc::ClientContext&)> attempt) {
  const absl::Time deadline = absl::Now() + timeout;
  absl::Status status;
  for (int tries = 1;; ++tries) {
    grpc::ClientContext context;
    context.set_deadline(absl::ToChronoTime(deadline));
    if (!log::RequestId().empty()) context.AddMetadata(kRequestIdKey, log::RequestId());
    const std::stop_callback cancel(target.stop, [&] { context.TryCancel(); });
    status = ToStatus(target, attempt(context), context);
    const bool another_replica_may_answer =
        absl::IsUnavailable(status) && !RetryAfterOf(status).has_value();
    if (!another_replica_may_answer || tries == kAttempts ||
        !SleepFor(ExponentialDelay(tries, absl::Milliseconds(10), absl::Milliseconds(300)),
                  target.stop)) {
      break;
    }
  }
  kCalls.Add({{"service", target.service}, {"code", absl::StatusCodeToString(status.code())}});
  return status;
}

}  // namespace lockstep::rpc
