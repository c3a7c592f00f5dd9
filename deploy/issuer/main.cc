// lockstep-issuer: the chart's Job that fills its empty TLS Secrets. It keeps whatever is usable,
// so it may run any number of times, and die at any point.

#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "deploy/issuer/certificate.h"
#include "lib/base/log.h"
#include "lib/base/status.h"
#include "lib/kube/client.h"
#include "lib/kube/kubeconfig.h"
#include "lib/process/daemon.h"

namespace lockstep::issuer {
namespace {

constexpr absl::Duration kRenewBefore = absl::Hours(24 * 365);

struct Options {
  std::string authority;
  std::vector<std::string> servers;
  std::vector<std::string> clients;
};

std::string Decoded(const Json& secret, std::string_view key) {
  std::string value;
  absl::Base64Unescape(StringAt(secret, "data", key), &value);
  return value;
}

KeyPair PairIn(const Json& secret) {
  return {Decoded(secret, "tls.crt"), Secret(Decoded(secret, "tls.key"))};
}

// Fails if another run has written the Secret since it was read.
absl::Status Store(const kube::Client& client, const Json& secret, const KeyPair& pair,
                   const KeyPair& authority) {
  const Json patch = {
      {"metadata", {{"resourceVersion", StringAt(secret, "metadata", "resourceVersion")}}},
      {"data",
       {{"tls.crt", absl::Base64Escape(pair.certificate_pem)},
        {"tls.key", absl::Base64Escape(pair.key_pem.Reveal())},
        {"ca.crt", absl::Base64Escape(authority.certificate_pem)}}}};
  const kube::Key key = kube::Key::Of(secret);
  RETURN_IF_ERROR(client.Patch(kube::kSecrets, key, patch).status());
  log::Info("issued a certificate", {{"secret", key.name}});
  return absl::OkStatus();
}

// An authority that is there is never replaced: every running pod trusts it.
absl::StatusOr<KeyPair> EnsureAuthority(const kube::Client& client, const kube::Key& key) {
  ASSIGN_OR_RETURN(const Json secret, client.Get(kube::kSecrets, key));
  if (!At(secret, "data").empty()) return PairIn(secret);
  ASSIGN_OR_RETURN(KeyPair authority, MakeAuthority(absl::Now()));
  RETURN_IF_ERROR(Store(client, secret, authority, authority));
  return authority;
}

absl::Status EnsureCertificate(const kube::Client& client, const kube::Key& key,
                               const KeyPair& authority, const Subject& subject) {
  if (subject.name.empty()) return absl::InvalidArgumentError("expected SECRET=NAME");
  ASSIGN_OR_RETURN(const Json secret, client.Get(kube::kSecrets, key));
  if (Decoded(secret, "ca.crt") == authority.certificate_pem &&
      IsUsable(PairIn(secret), authority, subject, absl::Now() + kRenewBefore)) {
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const KeyPair pair, Issue(authority, subject, absl::Now()));
  return Store(client, secret, pair, authority);
}

absl::Status Run(const Options& options) {
  ASSIGN_OR_RETURN(const kube::Connection connection, kube::LoadConnection({}));
  const std::string& ns = connection.default_namespace;
  const kube::Client client(connection, {.user_agent = "lockstep-issuer"});
  ASSIGN_OR_RETURN(const KeyPair authority, EnsureAuthority(client, {ns, options.authority}),
                   WithContext(_, "Secret " + options.authority));
  for (const auto& [requests, usage] : {std::pair{options.servers, Subject::Usage::kServer},
                                        std::pair{options.clients, Subject::Usage::kClient}}) {
    for (const std::string& request : requests) {
      const std::pair<std::string, std::string> parts =
          absl::StrSplit(request, absl::MaxSplits('=', 1));
      RETURN_IF_ERROR(WithContext(
          EnsureCertificate(client, {ns, parts.first}, authority, {parts.second, usage}),
          "Secret " + parts.first));
    }
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace lockstep::issuer

int main(int argc, char** argv) {
  lockstep::issuer::Options options;
  lockstep::Flags flags("lockstep-issuer", "Fills existing Secrets with TLS certificates.",
                        /*from_environment=*/false);
  flags.Add("--authority", options.authority, "The Secret that holds the authority")
      .Required()
      .Add("--server", options.servers, "SECRET=NAME for a server certificate; repeatable")
      .Add("--client", options.clients, "SECRET=NAME for a client certificate; repeatable");
  if (const std::optional<int> code = flags.Parse(argc, argv)) return *code;
  return lockstep::ExitCode(lockstep::issuer::Run(options));
}
