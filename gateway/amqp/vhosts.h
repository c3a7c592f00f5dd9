// Has the amqp service keep an AMQPServer's spec.vhosts, as the first part of each check.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "gateway/amqp/target.h"

namespace lockstep::gateway::identities {

struct VhostsOutcome {
  // The first failure. It stops neither the other vhosts nor the users.
  absl::Status error;
  // What was written, for people.
  std::vector<std::string> changes;
  // The vhosts whose default queue type the broker is too old for.
  std::vector<std::string> lacking_queue_type;
};

// It makes no call for a broker without vhosts.
VhostsOutcome EnsureVhosts(const Service& service, const v1::Broker& broker);

}  // namespace lockstep::gateway::identities
