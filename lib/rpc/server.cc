#include "lib/rpc/server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>

#include "absl/time/clock.h"
#include "lib/base/log.h"
#include "lib/base/status.h"
#include "lib/base/time.h"
#include "lib/base/version.h"
#include "lib/process/address.h"
#include "lib/process/daemon.h"
#include "lib/rpc/callers.h"
#include "lib/rpc/credentials.h"
#include "lib/rpc/wire.h"

namespace lockstep::rpc {
namespace {

// Beyond this many calls at once, a caller gets RESOURCE_EXHAUSTED.
constexpr int kMaxThreads = 128;
// For messages that are still arriving. Beyond it, gRPC ends calls with RESOURCE_EXHAUSTED.
constexpr size_t kMaxBufferBytes = size_t{128} << 20;
constexpr absl::Duration kShutdownGrace = absl::Seconds(3);
// A client looks for new replicas, and shows its current certificate, only when it reconnects.
// Calls that are running, streams too, keep their old connection.
constexpr int kMaxConnectionAgeMs = 30'000;

struct ServerOptions {
  DaemonOptions daemon;
  std::string listen;
  bool insecure = false;
  CallerPolicy callers;
};

absl::StatusOr<std::unique_ptr<grpc::Server>> Listen(const ServerOptions& options,
                                                     grpc::Service& service) {
  ASSIGN_OR_RETURN(HostPort address, ParseHostPort(options.listen), WithContext(_, "--listen"));
  if (options.daemon.tls.cert.empty() && !options.insecure && !address.IsLoopback()) {
    return absl::InvalidArgumentError(
        "without --tls-cert, --listen must be a loopback address; --insecure lifts this");
  }
  if (address.host.empty()) address.host = "::";
  ASSIGN_OR_RETURN(const auto credentials, ServerCredentials(options.daemon.tls));
  CallerPolicy callers = options.callers;
  callers.enforced = !options.daemon.tls.ca.empty();
  if (!callers.enforced && !callers.allowed.empty()) {
    return absl::InvalidArgumentError("--allowed-callers needs --tls-ca");
  }
  SetCallerPolicy(std::move(callers));

  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ResourceQuota quota;
  quota.SetMaxThreads(kMaxThreads).Resize(kMaxBufferBytes);
  grpc::ServerBuilder builder;
  builder.AddListeningPort(address.ToString(), credentials, &address.port)
      .RegisterService(&service)
      .SetResourceQuota(quota)
      .SetMaxReceiveMessageSize(kMaxMessageBytes)
      .AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0)
      .AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS, kMaxConnectionAgeMs)
      .AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5000);
  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr) return absl::UnavailableError("cannot listen on " + options.listen);
  log::Info("listening", {{"address", address.ToString()}, {"version", Version()}});
  return server;
}

absl::Status Serve(const ServerOptions& options, Service& service) {
  if (!service.complete()) return absl::InternalError("a method has no handler");
  ASSIGN_OR_RETURN(const auto daemon, Daemon::Start(options.daemon));
  ASSIGN_OR_RETURN(const auto server, Listen(options, service));
  server->GetHealthCheckService()->SetServingStatus(service.name(), true);
  daemon->SetReady(true);
  KeepTrimming(daemon->stop());
  log::Info("shutting down");
  server->GetHealthCheckService()->Shutdown();
  server->Shutdown(absl::ToChronoTime(absl::Now() + kShutdownGrace));
  return absl::OkStatus();
}

}  // namespace

int Main(int argc, const char* const* argv, const Program& program, Service& service) {
  ServerOptions options{.listen = program.default_listen};
  Flags flags(program.name, program.description, /*from_environment=*/true);
  flags.Add("--listen", options.listen, "HOST:PORT for gRPC")
      .Add("--insecure", options.insecure, "Allow plain text on an address other than loopback")
      .Add("--gateway-identity", options.callers.gateway, "The name in the gateway's certificate")
      .Add("--allowed-callers", options.callers.allowed,
           "Names of the certificates that may call, beside the gateway's (default: any)")
      .CommaSeparated();
  options.daemon.AddTo(flags);
  if (const std::optional<int> code = flags.Parse(argc, argv)) return *code;
  return ExitCode(Serve(options, service));
}

}  // namespace lockstep::rpc
