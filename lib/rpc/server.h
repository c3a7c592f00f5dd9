// Running a gRPC service as a program.
#pragma once

#include <string>

#include "lib/rpc/service.h"

namespace lockstep::rpc {

struct Program {
  std::string name;
  std::string description;
  std::string default_listen;
};

// A service's whole main(): parses flags, serves with health and reflection until SIGTERM, and
// lets running calls finish. No thread may be started before this.
int Main(int argc, const char* const* argv, const Program& program, Service& service);

}  // namespace lockstep::rpc
