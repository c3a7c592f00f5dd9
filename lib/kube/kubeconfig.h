#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/kube/connection.h"

namespace lockstep::kube {

struct ConnectOptions {
  // One file, which must exist. Empty: the files in $KUBECONFIG, merged; else ~/.kube/config; else
  // the pod's service account.
  std::string kubeconfig;
  // Empty: the current context.
  std::string context;
  // If set, each replaces that part of the user's impersonation in the kubeconfig.
  std::string as;
  std::vector<std::string> as_groups;
};

// Finds the cluster as kubectl does. It loads the credentials once, so that a missing file or a
// failing plugin is reported here. Settings that it cannot honour are errors, never ignored.
absl::StatusOr<Connection> LoadConnection(const ConnectOptions& options);

}  // namespace lockstep::kube
