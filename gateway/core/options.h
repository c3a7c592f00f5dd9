#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "lib/kube/lease.h"
#include "lib/process/daemon.h"

namespace lockstep::gateway {

// The gateway's flags.
struct Options {
  DaemonOptions daemon;
  std::string kubeconfig;
  std::string naming_address = "127.0.0.1:7701";
  std::string amqp_address = "127.0.0.1:7702";
  std::string nodes_address = "127.0.0.1:7703";
  std::vector<std::string> namespaces;
  bool leader_elect = true;
  std::string lease_namespace;
  int lease_seconds = 15;
  int watch_seconds = 300;
  int max_in_flight = 24;

  void AddTo(Flags& flags);
  absl::Status Check() const;
  kube::LeaseOptions Lease(const std::string& default_namespace) const;
};

}  // namespace lockstep::gateway
