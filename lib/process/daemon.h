// What the four servers have in common: logs, probes, metrics and shutdown.
#pragma once

#include <atomic>
#include <memory>
#include <stop_token>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "lib/process/flags.h"

namespace httplib {
class Server;
}  // namespace httplib

namespace lockstep {

struct TlsFiles {
  std::string cert;
  std::string key;
  std::string ca;
};

struct DaemonOptions {
  // Empty: serve neither metrics nor probes.
  std::string metrics_listen;
  std::string log_level = "info";
  std::string log_format = "json";
  TlsFiles tls;

  void AddTo(Flags& flags);
};

class Daemon {
 public:
  // Call it before any other thread starts, so that all of them leave signals to it.
  static absl::StatusOr<std::unique_ptr<Daemon>> Start(const DaemonOptions& options);
  ~Daemon();

  // What /readyz answers. False at first.
  void SetReady(bool ready) { ready_ = ready; }

  // Requested on SIGTERM or SIGINT.
  std::stop_token stop() const { return stop_.get_token(); }

 private:
  Daemon();
  absl::Status ServeProbes(const std::string& listen);

  std::atomic<bool> ready_ = false;
  std::stop_source stop_;
  std::thread signal_thread_;
  std::unique_ptr<httplib::Server> probes_;
  std::thread probe_thread_;
};

// Returns freed memory to the system now and then, until `stop`. Lists and batches need far more
// than is kept of them, and malloc would hold on to it.
void KeepTrimming(std::stop_token stop);

// Logs a failure, and returns main()'s exit code.
int ExitCode(const absl::Status& status);

}  // namespace lockstep
