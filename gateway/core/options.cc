#include "gateway/core/options.h"

#include <unistd.h>

#include <array>

#include "absl/strings/str_cat.h"
#include "lib/base/crypto.h"

namespace lockstep::gateway {

void Options::AddTo(Flags& flags) {
  flags.Add("--kubeconfig", kubeconfig, "Default: as kubectl, then the pod's service account")
      .Add("--naming-address", naming_address, "DNS name with port, or a comma-separated list")
      .Add("--amqp-address", amqp_address, "DNS name with port, or a comma-separated list")
      .Add("--nodes-address", nodes_address, "DNS name with port, or a comma-separated list")
      .Add("--namespaces", namespaces, "Comma-separated namespaces to manage. Default: all")
      .CommaSeparated()
      .Add("--leader-elect", leader_elect, "Act only while holding a Lease. Default: true")
      .Add("--lease-namespace", lease_namespace, "Default: the pod's or the context's namespace")
      .Add("--lease-seconds", lease_seconds, "How long a standby waits for a silent leader")
      .Add("--watch-seconds", watch_seconds, "Watches are renewed after one to two times this")
      .Add("--max-in-flight", max_in_flight, "Most requests to the API server at once");
  daemon.AddTo(flags);
}

absl::Status Options::Check() const {
  for (const auto& [flag, value] :
       {std::pair{"--lease-seconds", lease_seconds}, std::pair{"--watch-seconds", watch_seconds},
        std::pair{"--max-in-flight", max_in_flight}}) {
    if (value < 1) return absl::InvalidArgumentError(absl::StrCat(flag, " must be at least 1"));
  }
  return absl::OkStatus();
}

kube::LeaseOptions Options::Lease(const std::string& default_namespace) const {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  const absl::Duration duration = absl::Seconds(lease_seconds);
  return {
      .lease = {lease_namespace.empty() ? default_namespace : lease_namespace, "lockstep-gateway"},
      .identity = absl::StrCat(host.data(), "_", RandomSuffix(16)),
      .duration = duration,
      .renew_deadline = duration * 2 / 3,
      .retry = duration * 2 / 15};
}

}  // namespace lockstep::gateway
