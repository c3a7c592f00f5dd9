// lockstep-load: calls one service from a few threads for a few seconds, for `make bench`.

#include <algorithm>
#include <iostream>

#include "lib/base/json.h"
#include "lib/base/parallel.h"
#include "lib/base/time.h"
#include "lib/process/daemon.h"
#include "lib/rpc/client.h"
#include "lockstep/amqp/v1/identities.grpc.pb.h"
#include "lockstep/naming/v1/naming.grpc.pb.h"
#include "lockstep/nodes/v1/inventory.grpc.pb.h"

namespace lockstep {
namespace {

constexpr size_t kCallers = 8;
constexpr absl::Duration kPeriod = absl::Seconds(5);

template <typename Service, typename Method, typename Request>
absl::Status Measure(const rpc::Target& target, const char* name, Method method,
                     const Request& request) {
  ASSIGN_OR_RETURN(const auto client, rpc::Client<Service>::Make(target));
  RETURN_IF_ERROR(client.Call(method, request).status());
  std::vector<std::vector<absl::Duration>> latencies(kCallers);
  std::vector<absl::Status> results(kCallers);
  absl::Clock& clock = MonotonicClock();
  const absl::Time end = clock.TimeNow() + kPeriod;
  ParallelFor(kCallers, kCallers, [&](size_t caller) {
    for (absl::Time start = clock.TimeNow(); start < end; start = clock.TimeNow()) {
      results[caller].Update(client.Call(method, request).status());
      latencies[caller].push_back(clock.TimeNow() - start);
    }
  });
  std::vector<absl::Duration> all;
  for (size_t caller = 0; caller < kCallers; ++caller) {
    RETURN_IF_ERROR(results[caller]);
    all.insert(all.end(), latencies[caller].begin(), latencies[caller].end());
  }
  std::ranges::sort(all);
  std::cout << DumpJson(
      {{"method", name},
       {"per_second", static_cast<double>(all.size()) / absl::ToDoubleSeconds(kPeriod)},
       {"p99_ms", absl::ToDoubleMilliseconds(all[all.size() * 99 / 100])}});
  return absl::OkStatus();
}

absl::Status Run(const rpc::Target& target, const amqp::v1::Management& broker) {
  if (target.service == "naming") {
    using naming::v1::Naming;
    naming::v1::RenderRequest request;
    request.add_templates()->set_text("host = {{ node.name }}\nworkers = {{ values.workers }}\n");
    request.add_contexts(R"({"node": {"name": "node-1"}, "values": {"workers": 4}})");
    return Measure<Naming>(target, "Render", &Naming::Stub::Render, request);
  }
  if (target.service == "nodes") {
    using nodes::v1::Inventory;
    nodes::v1::GetNodeRequest request;
    request.set_name("node-1");
    return Measure<Inventory>(target, "GetNode", &Inventory::Stub::GetNode, request);
  }
  using amqp::v1::Identities;
  amqp::v1::CheckBrokerRequest request;
  *request.mutable_broker()->mutable_management() = broker;
  return Measure<Identities>(target, "CheckBroker", &Identities::Stub::CheckBroker, request);
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  lockstep::rpc::Target target{.credentials = grpc::InsecureChannelCredentials()};
  lockstep::amqp::v1::Management broker;
  lockstep::Flags flags("lockstep-load", "Measures one service.", /*from_environment=*/true);
  flags.Add("service", target.service, "The service")
      .OneOf({"naming", "amqp", "nodes"})
      .Add("address", target.address, "Its replicas")
      .Add("--broker-url", *broker.mutable_url(), "For amqp: the management API")
      .Add("--broker-username", *broker.mutable_username(), "Its administrator")
      .Add("--broker-password", *broker.mutable_password(), "That one's password");
  if (const std::optional<int> code = flags.Parse(argc, argv)) return *code;
  return lockstep::ExitCode(lockstep::Run(target, broker));
}
