#include "cli/verb.h"

#include <iostream>

#include "lib/base/status.h"

namespace lockstep::cli {

void CommonFlags::AddTo(Flags& flags) {
  flags.Add("-n,--namespace", ns, "The namespace; by default the context's")
      .Add("--kubeconfig", connect.kubeconfig, "By default $KUBECONFIG, or else ~/.kube/config")
      .Add("--context", connect.context, "The kubeconfig context; by default the current one")
      .Add("--as", connect.as, "A user or service account to impersonate")
      .Add("--as-group", connect.as_groups, "A group to impersonate; may be repeated")
      .Add("-o,--output", output, "The format of the output")
      .OneOf(formats);
}

absl::StatusOr<Cluster> CommonFlags::Connect() const {
  ASSIGN_OR_RETURN(const kube::Connection connection, kube::LoadConnection(connect));
  return Cluster{kube::Client(connection, {.user_agent = "lockstep-cli"}),
                 ns.empty() ? connection.default_namespace : ns};
}

void PrintJson(const Json& value) {
  std::cout << value.dump(2, ' ', false, Json::error_handler_t::replace) << '\n';
}

}  // namespace lockstep::cli
