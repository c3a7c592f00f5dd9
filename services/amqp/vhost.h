// A vhost as the broker has it, and the requests that give it the settings that are wanted. Pure.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "lockstep/amqp/v1/identities.pb.h"
#include "services/amqp/writes.h"

namespace lockstep::amqp {

struct VhostState {
  std::string default_queue_type;
  // By the broker's names for them, such as "max-queues".
  std::map<std::string, int64_t> limits;
  // Other people's. A write that left them out would erase them.
  std::string description;
  std::set<std::string> tags;
};

// By name.
using Vhosts = absl::flat_hash_map<std::string, VhostState>;

absl::Status ValidateVhostSettings(const v1::VhostSettings& settings);

// Whether this version of RabbitMQ, such as "4.2.5", has the setting. Earlier ones accept it, and
// ignore it.
bool HasDefaultQueueTypes(std::string_view version);

// None if `actual` already matches. If it is null, the first write creates the vhost.
std::vector<Write> WritesToMatch(const v1::VhostSettings& settings, const VhostState* actual);

}  // namespace lockstep::amqp
