// The test program's one sandbox (docs/sandbox.md), started on first use and ended with the
// program.
//
// With LOCKSTEP_SANDBOX set to a running sandbox's folder, that one is used instead. Tests delete
// its nodes, Lockstep resources and broker users.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/json.h"
#include "tests/e2e/harness/broker.h"
#include "tests/e2e/harness/command.h"

namespace lockstep::e2e {

struct BrokerOptions {
  // Or "3.10".
  std::string version = "4.2";
  std::string path_prefix;
  // If any, the broker also listens with TLS, with a certificate for these names or addresses.
  std::vector<std::string> tls_names;
};

// Processes are named etcd, apiserver, controller-manager, scheduler, simulator, rabbitmq, naming,
// amqp, nodes and gateway. Each command returns when it has taken effect.
class Sandbox {
 public:
  static Sandbox& Get();
  static void Shutdown();

  // Brings these and what they need to their usual state, and removes added replicas.
  void Ensure(const std::vector<std::string>& names);

  // Starts a stopped process, or a new replica such as "naming-2", which a gateway learns of when
  // it next starts. A `--flag=value` replaces the usual one. Gateways have --leader-elect=false.
  void Start(const std::string& name, const Args& flags = {});
  void Restart(const std::string& name, const Args& flags = {});
  // SIGTERM. Returns the exit code.
  int Stop(const std::string& name);
  void Kill(const std::string& name);
  void Freeze(const std::string& name);
  void Thaw(const std::string& name);

  // A broker stays for later tests, which get it at once by asking with the same options.
  Broker AddBroker(const std::string& name, const BrokerOptions& options = {});
  // Starts `name`-1 to `name`-3 as one cluster, or those of them that are down.
  std::vector<Broker> AddBrokerCluster(const std::string& name);
  Broker GetBroker(const std::string& name = "rabbitmq");
  // Both restart the broker: without its data, or with a new authority in its `ca_file`.
  void WipeBroker(const std::string& name = "rabbitmq");
  void RenewBrokerCa(const std::string& name);
  // Replaces Kubernetes with a new, empty cluster at the same address.
  void WipeKubernetes();

  // The content of sandbox.json, and one process's part of it.
  Json State();
  Json Process(const std::string& name);
  // A service's host and port.
  std::string Address(const std::string& name);
  // All that the process has printed in this sandbox.
  std::string Log(const std::string& name);

  // A server's /metrics, and the sum of one metric's series that contain `labels`.
  //   Metric("naming", "lockstep_rpc_served_total", R"(code="OK")")
  std::string Metrics(const std::string& name);
  double Metric(const std::string& name, std::string_view metric, std::string_view labels = "");

 private:
  Sandbox();
  Json Command(const std::string& command, Json arguments);

  std::unique_ptr<Child> supervisor_;
  std::string control_socket_;
};

}  // namespace lockstep::e2e
