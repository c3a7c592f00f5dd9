// An entry of an AMQPUser's status.retiring has one list, heldBy, of workloads and then
// connections. Only this type reads and writes the form of that list. No I/O.
#pragma once

#include <string>
#include <vector>

#include "gateway/amqp/holders.h"
#include "lib/api/types.h"

namespace lockstep::gateway::identities {

struct HeldBy {
  static HeldBy Read(const api::amqp_user::Retiring& entry);
  // Of many workloads or connections it keeps the first few, and then how many more there are.
  static HeldBy Of(const Holders& holders, const v1::Retirement& retirement);

  api::List<std::string> ToList() const;
  bool IsOnlyConnected() const { return workloads.empty() && !connections.empty(); }

  std::vector<std::string> workloads;
  std::vector<std::string> connections;
};

}  // namespace lockstep::gateway::identities
