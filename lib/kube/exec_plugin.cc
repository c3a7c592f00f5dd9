#include "lib/kube/exec_plugin.h"

#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"
#include "lib/base/subprocess.h"
#include "lib/base/time.h"

namespace lockstep::kube {
namespace {

absl::StatusOr<std::string> Run(const Json& exec, const Json& cluster) {
  const std::string& mode = StringAt(exec, "interactiveMode");
  const bool interactive = mode != "Never" && isatty(STDIN_FILENO) != 0;
  if (mode == "Always" && !interactive) return absl::FailedPreconditionError("it needs a terminal");
  Json info = {{"apiVersion", StringAt(exec, "apiVersion")},
               {"kind", "ExecCredential"},
               {"spec", {{"interactive", interactive}}}};
  if (BoolAt(exec, "provideClusterInfo").value_or(false)) info["spec"]["cluster"] = cluster;
  std::vector<std::string> arguments = AsStrings(At(exec, "args"));
  if (arguments.size() != At(exec, "args").size()) {
    return absl::InvalidArgumentError("its args must be text; quote them");
  }
  arguments.insert(arguments.begin(), StringAt(exec, "command"));

  // Its time limit is long enough for a person to log in through a browser.
  Subprocess plugin{.arguments = std::move(arguments), .interactive = interactive};
  for (const Json& entry : At(exec, "env")) {
    plugin.environment[StringAt(entry, "name")] = StringAt(entry, "value");
  }
  plugin.environment["KUBERNETES_EXEC_INFO"] = DumpJson(info);
  absl::StatusOr<std::string> output = OutputOf(std::move(plugin));
  const absl::Status& status = output.status();
  if (absl::IsUnknown(status)) return absl::UnauthenticatedError(status.message());
  if (!absl::IsNotFound(status) && !absl::IsPermissionDenied(status)) return output;
  const std::string& hint = StringAt(exec, "installHint");
  return absl::FailedPreconditionError(
      absl::StrCat(status.message(), hint.empty() ? "" : "\n", hint));
}

absl::Status ReadAnswer(const Json& exec, const Json& cluster, Credentials& credentials) {
  ASSIGN_OR_RETURN(const std::string output, Run(exec, cluster));
  ASSIGN_OR_RETURN(const Json answer, ParseJson(output));
  const Json& status = At(answer, "status");
  const std::string& token = StringAt(status, "token");
  const std::string& certificate = StringAt(status, "clientCertificateData");
  if (token.empty() && certificate.empty()) {
    return absl::UnauthenticatedError("it gave neither a token nor a certificate");
  }
  credentials.token = Secret(token);
  if (!certificate.empty()) {
    credentials.tls.client_cert_pem = certificate;
    credentials.tls.client_key_pem = Secret(StringAt(status, "clientKeyData"));
  }
  // Without an expiry they last until the server refuses them.
  const std::optional<absl::Time> expiry = ParseTimestamp(StringAt(status, "expirationTimestamp"));
  credentials.lifetime = expiry ? (*expiry - absl::Now()) * 0.9 : absl::InfiniteDuration();
  return absl::OkStatus();
}

}  // namespace

absl::Status RunExecPlugin(const Json& exec, const Json& cluster, Credentials& credentials) {
  return WithContext(ReadAnswer(exec, cluster, credentials),
                     absl::StrCat("credential plugin ", StringAt(exec, "command")));
}

}  // namespace lockstep::kube
