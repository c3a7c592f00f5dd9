// An AMQPServer as the amqp service needs it.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "gateway/core/runtime.h"
#include "lib/rpc/client.h"
#include "lockstep/amqp/v1/identities.grpc.pb.h"

namespace lockstep::gateway::identities {

namespace v1 = ::lockstep::amqp::v1;

using Service = rpc::Client<v1::Identities>;

inline constexpr absl::Duration kDefaultCheckInterval = absl::Seconds(30);

struct Target {
  // Goes on without the AMQP listeners, which `why` says cannot be used.
  void DropListeners(const absl::Status& why);

  // A request with the broker, installation and policy filled in, and no identities.
  v1::PlanCredentialsRequest request;
  absl::Duration check_interval = kDefaultCheckInterval;
  // A mistake that leaves the management API usable. It stops changes to the server's users, while
  // their repair, revocation and deletion go on.
  absl::Status spec_error;
};

// Reads the Secrets that the server refers to. Errors, and `spec_error`, name the field or Secret
// at fault.
absl::StatusOr<Target> ResolveTarget(Runtime& runtime, const view::AmqpServer& server,
                                     const std::string& owner_id);

// One key of a Secret. NOT_FOUND, with the reason SecretNotFound or SecretKeyNotFound.
absl::StatusOr<std::string> ReadSecretKey(Runtime& runtime, const kube::Key& secret,
                                          const std::string& key);

}  // namespace lockstep::gateway::identities
