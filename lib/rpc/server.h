// Running a gRPC service as a program.
#pragma once

#include <grpcpp/grpcpp.h>

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "lib/base/status.h"
#include "lib/rpc/load.h"

namespace lockstep::rpc {

struct Program {
  std::string name;
  std::string description;
  std::string default_listen;
  // The service's full name, which health checks may ask for.
  std::string service_name;
};

// A service's whole main(): parses flags, serves with health and reflection until SIGTERM, and
// lets running calls finish. `service` must start no threads of its own before this.
int Main(int argc, const char* const* argv, const Program& program, grpc::Service& service);

// Runs one call's `body` under the caller's request id, then logs and measures it. An exception
// becomes INTERNAL, without its text. Every handler goes through here.
grpc::Status Handle(grpc::ServerContext* context, std::string_view method,
                    absl::FunctionRef<absl::Status()> body);

// Handle() for the usual unary call, whose body returns the response. It holds the request's size.
template <typename Request, typename Response, typename Body>
grpc::Status Handle(grpc::ServerContext* context, std::string_view method, const Request* request,
                    Response* response, const Body& body) {
  return Handle(context, method, [&]() -> absl::Status {
    RETURN_IF_ERROR(Hold(request->ByteSizeLong()));
    ASSIGN_OR_RETURN(*response, body());
    return absl::OkStatus();
  });
}

// The caller's deadline on the wall clock, and at most two minutes from now.
absl::Time DeadlineOf(const grpc::ServerContext& context);

}  // namespace lockstep::rpc
