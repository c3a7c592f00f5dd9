// Calling a Lockstep service.
#pragma once

#include <grpcpp/grpcpp.h>

#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "lib/base/status.h"

namespace lockstep::rpc {

// The reason of a call that no replica answered.
inline constexpr const char* kServiceUnavailable = "ServiceUnavailable";

struct Target {
  // For messages and metrics: "naming", "amqp" or "nodes".
  std::string service;
  // A DNS name with a port, or a comma-separated list.
  std::string address;
  std::shared_ptr<grpc::ChannelCredentials> credentials;
  // Cancels running calls and refuses new ones.
  std::stop_token stop;
};

// The IP address and port of each replica, sorted.
absl::StatusOr<std::vector<std::string>> ResolveReplicas(const Target& target);

// A channel that spreads calls over all replicas. It connects on first use.
absl::StatusOr<std::shared_ptr<grpc::Channel>> Dial(const Target& target);

// A channel to one result of ResolveReplicas().
std::shared_ptr<grpc::Channel> DialReplica(const Target& target, const std::string& replica);

// Runs `attempt` with a deadline and the thread's request id. Every RPC is safe to repeat, so
// UNAVAILABLE is retried for about a second, unless the service asks its caller to back off
// (see retry_after.h). All other retries belong to the work queue.
absl::Status Invoke(const Target& target, absl::Duration timeout,
                    absl::FunctionRef<grpc::Status(grpc::ClientContext&)> attempt);

// Thread-safe.
//
//   ASSIGN_OR_RETURN(auto response, naming.Call(&Naming::Stub::Render, request));
template <typename Service>
class Client {
 public:
  using Stub = Service::Stub;

  static absl::StatusOr<Client> Make(Target target) {
    ASSIGN_OR_RETURN(const std::shared_ptr<grpc::Channel> channel, Dial(target));
    return Client(std::move(target), Service::NewStub(channel));
  }

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                             Response*),
                                const Request& request,
                                absl::Duration timeout = absl::Seconds(30)) const {
    Response response;
    RETURN_IF_ERROR(Invoke(target_, timeout, [&](grpc::ClientContext& context) {
      return (*stub_.*method)(&context, request, &response);
    }));
    return response;
  }

  const Target& target() const { return target_; }

 private:
  Client(Target target, std::unique_ptr<Stub> stub)
      : target_(std::move(target)), stub_(std::move(stub)) {}

  Target target_;
  std::unique_ptr<Stub> stub_;
};

}  // namespace lockstep::rpc
