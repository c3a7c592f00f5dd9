#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace lockstep {

struct HostPort {
  // Without brackets. Empty stands for every address of the machine.
  std::string host;
  int port = 0;

  bool IsLoopback() const;
  std::string ToString() const;
};

// "host:port", "[::1]:port" or ":port".
absl::StatusOr<HostPort> ParseHostPort(std::string_view text);

}  // namespace lockstep
