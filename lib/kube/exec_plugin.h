#pragma once

#include "absl/status/status.h"
#include "lib/base/json.h"
#include "lib/kube/connection.h"

namespace lockstep::kube {

// Runs the credential plugin of a kubeconfig's `exec` section, and puts its token or certificate
// and their lifetime into `credentials`. The plugin is shown `cluster` if it asks for that. It
// shares our standard error; errors never quote its output.
absl::Status RunExecPlugin(const Json& exec, const Json& cluster, Credentials& credentials);

}  // namespace lockstep::kube
