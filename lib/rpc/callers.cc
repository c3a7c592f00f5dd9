#include "lib/rpc/callers.h"

#include <grpc/grpc_security_constants.h>

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "lib/base/status.h"
#include "lib/base/text.h"

namespace lockstep::rpc {
namespace {

CallerPolicy& Policy() {
  static CallerPolicy policy;
  return policy;
}

std::vector<std::string> IdentitiesOf(const grpc::ServerContext& context) {
  std::vector<std::string> identities;
  const auto add = [&](const char* property) {
    for (const grpc::string_ref& value : context.auth_context()->FindPropertyValues(property)) {
      identities.emplace_back(value.data(), value.size());
    }
  };
  add(GRPC_PEER_DNS_PROPERTY_NAME);
  add(GRPC_PEER_URI_PROPERTY_NAME);
  if (identities.empty()) add(GRPC_X509_CN_PROPERTY_NAME);
  return identities;
}

absl::Status Require(const grpc::ServerContext& context, const std::vector<std::string>& others,
                     std::string_view rule) {
  const std::vector<std::string> identities = IdentitiesOf(context);
  for (const std::string& identity : identities) {
    if (identity == Policy().gateway || std::ranges::count(others, identity) > 0) {
      return absl::OkStatus();
    }
  }
  const std::string caller = absl::CHexEscape(Abbreviate(ListSome(identities, 3), 200));
  return WithReason(
      absl::PermissionDeniedError(absl::StrCat("the caller's identity (", caller, ") ", rule)),
      kCallerNotAllowed);
}

}  // namespace

void SetCallerPolicy(CallerPolicy policy) { Policy() = std::move(policy); }

absl::Status RequireAllowedCaller(const grpc::ServerContext& context) {
  if (!Policy().enforced || Policy().allowed.empty()) return absl::OkStatus();
  return Require(context, Policy().allowed, "is not in this service's --allowed-callers");
}

absl::Status RequireGateway(const grpc::ServerContext& context) {
  if (!Policy().enforced) return absl::OkStatus();
  return Require(context, {}, "is not this service's --gateway-identity");
}

}  // namespace lockstep::rpc
