// Who may call a service. A caller's identities are its certificate's DNS and URI names, or the
// common name of a certificate that has neither.
#pragma once

#include <grpcpp/grpcpp.h>

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace lockstep::rpc {

// The reason of the PERMISSION_DENIED errors below.
inline constexpr const char* kCallerNotAllowed = "CallerNotAllowed";

struct CallerPolicy {
  // Without client certificates nobody has an identity, and everybody may do everything.
  bool enforced = false;
  std::string gateway = "lockstep-gateway";
  // Who may call, beside the gateway. Empty: anyone with a certificate from the authority.
  std::vector<std::string> allowed;
};

// For the whole process. Call it before serving.
void SetCallerPolicy(CallerPolicy policy);

// Service checks this for every call.
absl::Status RequireAllowedCaller(const grpc::ServerContext& context);

// For handlers that only the gateway may call.
absl::Status RequireGateway(const grpc::ServerContext& context);

}  // namespace lockstep::rpc
