// lockstep-gateway: watches Kubernetes, asks the services what to do, and does it.

#include "gateway/amqp/controller.h"
#include "gateway/core/leadership.h"
#include "gateway/core/options.h"
#include "gateway/core/runtime.h"
#include "gateway/daemonset/controller.h"
#include "gateway/manifestset/controller.h"
#include "lib/kube/kubeconfig.h"
#include "lib/process/daemon.h"
#include "lib/rpc/client.h"
#include "lib/rpc/credentials.h"

namespace lockstep::gateway {
namespace {

// `elector` is null without leader election.
absl::Status RunControllers(const Options& options, const kube::Connection& connection,
                            const std::shared_ptr<grpc::ChannelCredentials>& credentials,
                            const kube::Elector* elector, std::stop_token stop) {
  const auto may_write = [elector] {
    return elector == nullptr || elector->Leading()
               ? absl::OkStatus()
               : absl::CancelledError("this gateway no longer holds the lease");
  };
  Runtime runtime(kube::Client(connection, {.user_agent = "lockstep-gateway",
                                            .max_in_flight = options.max_in_flight,
                                            .stop = stop,
                                            .may_write = may_write}),
                  options.namespaces, {.watch_timeout = absl::Seconds(options.watch_seconds)});
  const rpc::Target naming{"naming", options.naming_address, credentials, stop};
  const rpc::Target amqp{"amqp", options.amqp_address, credentials, stop};
  const rpc::Target nodes{"nodes", options.nodes_address, credentials, stop};

  RETURN_IF_ERROR(AddAmqpController(runtime, amqp));
  ASSIGN_OR_RETURN(const auto sets, daemonset::Controller::Make(runtime, naming, nodes));
  ASSIGN_OR_RETURN(const auto manifest_sets, manifestset::Controller::Make(runtime, naming));
  runtime.Run(stop);
  return absl::OkStatus();
}

absl::Status Run(const Options& options) {
  RETURN_IF_ERROR(options.Check());
  ASSIGN_OR_RETURN(const auto daemon, Daemon::Start(options.daemon));
  ASSIGN_OR_RETURN(const auto connection, kube::LoadConnection({.kubeconfig = options.kubeconfig}));
  ASSIGN_OR_RETURN(const auto credentials, rpc::ClientCredentials(options.daemon.tls));
  // A standby is ready too, or a rolling update of the gateway could never finish.
  daemon->SetReady(true);
  if (!options.leader_elect) {
    return RunControllers(options, connection, credentials, nullptr, daemon->stop());
  }
  ASSIGN_OR_RETURN(const auto elector,
                   kube::Elector::Make(connection, options.Lease(connection.default_namespace)));
  return RunAsLeader(*elector, daemon->stop(), [&](std::stop_token stop) {
    return RunControllers(options, connection, credentials, elector.get(), stop);
  });
}

}  // namespace
}  // namespace lockstep::gateway

int main(int argc, char** argv) {
  lockstep::gateway::Options options;
  lockstep::Flags flags("lockstep-gateway", "Runs Lockstep's Kubernetes controllers.",
                        /*from_environment=*/true);
  options.AddTo(flags);
  if (const std::optional<int> code = flags.Parse(argc, argv)) return *code;
  return lockstep::ExitCode(lockstep::gateway::Run(options));
}
