#include "lib/process/daemon.h"

#include <httplib.h>
#include <malloc.h>

#include <csignal>

#include "lib/base/log.h"
#include "lib/base/status.h"
#include "lib/base/time.h"
#include "lib/process/address.h"
#include "lib/process/metrics.h"

namespace lockstep {
namespace {

constexpr int kReturnedBlockBytes = 512 << 10;

void LimitWhatMallocKeeps() {
  // Otherwise it keeps the blocks of a large call for its thread, and they add up over threads.
  mallopt(M_MMAP_THRESHOLD, kReturnedBlockBytes);
  // Setting the above would also fix this one at a size that costs every call a system call.
  mallopt(M_TRIM_THRESHOLD, 8 * kReturnedBlockBytes);
  // Each arena keeps that much, and by default there are eight for every core of the node.
  mallopt(M_ARENA_MAX, 4);
}

}  // namespace

void DaemonOptions::AddTo(Flags& flags) {
  flags.Add("--metrics-listen", metrics_listen, "HOST:PORT for /metrics, /healthz and /readyz")
      .Add("--log-level", log_level, "debug, info, warning or error")
      .Add("--log-format", log_format, "json or text")
      .Add("--tls-cert", tls.cert, "PEM certificate for gRPC")
      .Add("--tls-key", tls.key, "PEM key of that certificate")
      .Add("--tls-ca", tls.ca, "PEM authority that peers' certificates must come from");
}

absl::StatusOr<std::unique_ptr<Daemon>> Daemon::Start(const DaemonOptions& options) {
  RETURN_IF_ERROR(log::Configure(options.log_level, options.log_format));
  LimitWhatMallocKeeps();
  std::unique_ptr<Daemon> daemon(new Daemon);
  if (!options.metrics_listen.empty()) {
    RETURN_IF_ERROR(WithContext(daemon->ServeProbes(options.metrics_listen), "--metrics-listen"));
  }
  return daemon;
}

Daemon::Daemon() {
  std::signal(SIGPIPE, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  signal_thread_ = std::thread([this, signals] {
    int received = 0;
    sigwait(&signals, &received);
    ready_ = false;
    stop_.request_stop();
  });
}

Daemon::~Daemon() {
  if (!stop_.stop_requested()) pthread_kill(signal_thread_.native_handle(), SIGINT);
  signal_thread_.join();
  if (probe_thread_.joinable()) {
    probes_->stop();
    probe_thread_.join();
  }
}

absl::Status Daemon::ServeProbes(const std::string& listen) {
  ASSIGN_OR_RETURN(const HostPort address, ParseHostPort(listen));
  probes_ = std::make_unique<httplib::Server>();
  probes_->new_task_queue = [] { return new httplib::ThreadPool(2); };
  // A scraper that kept its connection would hold one of the two threads.
  probes_->set_keep_alive_max_count(1);
  probes_->set_payload_max_length(0);
  // The library's default, SO_REUSEPORT, would let two processes share a port unnoticed.
  probes_->set_socket_options([](int socket) {
    const int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  });
  probes_->Get("/metrics", [](const httplib::Request&, httplib::Response& response) {
    response.set_content(metrics::Expose(), "text/plain; version=0.0.4");
  });
  probes_->Get("/healthz", [](const httplib::Request&, httplib::Response& response) {
    response.set_content("ok\n", "text/plain");
  });
  probes_->Get("/readyz", [this](const httplib::Request&, httplib::Response& response) {
    const bool ready = ready_;
    response.status = ready ? 200 : 503;
    response.set_content(ready ? "ok\n" : "not ready\n", "text/plain");
  });
  const bool bound = address.host.empty() ? probes_->bind_to_port("::", address.port) ||
                                                probes_->bind_to_port("0.0.0.0", address.port)
                                          : probes_->bind_to_port(address.host, address.port);
  if (!bound) return absl::UnavailableError("cannot listen on " + listen);
  probe_thread_ = std::thread([this] { probes_->listen_after_bind(); });
  probes_->wait_until_ready();
  return absl::OkStatus();
}

void KeepTrimming(std::stop_token stop) {
  while (SleepFor(absl::Seconds(5), stop)) malloc_trim(0);
}

int ExitCode(const absl::Status& status) {
  if (status.ok()) return 0;
  log::Error("exiting", {{"error", status.message()}});
  return 1;
}

}  // namespace lockstep
