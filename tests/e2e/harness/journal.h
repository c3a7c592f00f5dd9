// What happened in the sandbox since a mark: writes to Kubernetes, and pods' logins.
#pragma once

#include <cstddef>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::e2e {

// One request to change something, whether or not it succeeded.
struct Write {
  // create, update, patch, delete or deletecollection.
  std::string verb;
  // "pods", or "amqpusers/status".
  std::string resource;
  std::string name_space;
  std::string name;
  // Who logged in, and whom they impersonated.
  std::string user;
  std::string impersonated;
  std::string user_agent;
  int code = 0;
  bool dry_run = false;
};
std::ostream& operator<<(std::ostream& stream, const Write& write);

struct Login {
  // login, refused (by the broker), unreachable, dropped (by the broker) or closed (by the pod).
  std::string event;
  std::string name_space;
  std::string pod;
  std::string node;
  std::string user;
  std::string detail;
};
std::ostream& operator<<(std::ostream& stream, const Login& login);

// A moment, taken on construction. Results are in the order in which things happened. The API
// server logs a write just after it answers, so the last one before a mark may fall behind it.
class Mark {
 public:
  Mark();

  // These leave out dry runs, Leases and access reviews, which change nothing that matters.
  std::vector<Write> GatewayWrites() const;
  std::vector<Write> WritesByAgent(std::string_view user_agent_prefix) const;

  // With an empty `event`, all of them.
  std::vector<Login> Logins(std::string_view event = "") const;

 private:
  // By anyone but the simulator and the scheduler, with dry runs and Leases.
  std::vector<Write> AllWrites() const;

  std::string audit_log_;
  std::string login_journal_;
  std::string gateway_user_;
  size_t audit_offset_;
  size_t login_offset_;
};

}  // namespace lockstep::e2e
