#include "lib/kube/kubeconfig.h"

#include <cstdlib>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "lib/base/file.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/kube/exec_plugin.h"
#include "lib/kube/no_proxy.h"
#include "lib/manifest/yaml.h"

namespace lockstep::kube {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kServiceAccount = "/var/run/secrets/kubernetes.io/serviceaccount/";

// Several files as one. The first to define a name, or the current context, wins.
struct Kubeconfig {
  std::string current_context;
  // Each an object from name to settings, whose paths are absolute.
  Json clusters;
  Json users;
  Json contexts;
};

// What a context selects.
struct Choice {
  Json cluster;
  Json user;
  std::string default_namespace;
};

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string Variable(const char* name, const char* other_name) {
  return Variable(Variable(name).empty() ? other_name : name);
}

void ResolvePaths(Json& settings, const fs::path& folder) {
  for (const char* key :
       {"certificate-authority", "client-certificate", "client-key", "tokenFile"}) {
    const std::string& path = StringAt(settings, key);
    if (!path.empty()) settings[key] = (folder / path).string();
  }
  // A bare command is looked up in PATH.
  const std::string& command = StringAt(settings, "exec", "command");
  if (absl::StrContains(command, '/')) settings["exec"]["command"] = (folder / command).string();
}

absl::Status MergeFile(const std::string& path, Kubeconfig& config) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  ASSIGN_OR_RETURN(const auto documents, manifest::ParseDocuments(text, path));
  if (documents.empty()) return absl::OkStatus();
  const Json& file = documents[0].value;
  if (!file.is_object()) return absl::InvalidArgumentError(path + ": not a kubeconfig");
  const fs::path folder = fs::absolute(path).parent_path();
  const auto merge = [&](const std::string& section, Json& entries) {
    for (const Json& entry : At(file, section + "s")) {
      Json settings = At(entry, section).is_object() ? At(entry, section) : Json::object();
      ResolvePaths(settings, folder);
      entries.emplace(StringAt(entry, "name"), std::move(settings));
    }
  };
  merge("cluster", config.clusters);
  merge("user", config.users);
  merge("context", config.contexts);
  if (config.current_context.empty()) config.current_context = StringAt(file, "current-context");
  return absl::OkStatus();
}

std::vector<std::string> Files(const ConnectOptions& options) {
  if (!options.kubeconfig.empty()) return {options.kubeconfig};
  std::vector<std::string> files = absl::StrSplit(Variable("KUBECONFIG"), ':', absl::SkipEmpty());
  if (files.empty()) files.push_back(Variable("HOME") + "/.kube/config");
  std::erase_if(files, [](const std::string& path) {
    std::error_code unreadable;
    return !fs::exists(path, unreadable) && !unreadable;
  });
  return files;
}

absl::StatusOr<Choice> InCluster() {
  std::string host = Variable("KUBERNETES_SERVICE_HOST");
  const std::string port = Variable("KUBERNETES_SERVICE_PORT");
  if (host.empty() || port.empty()) {
    return absl::FailedPreconditionError(
        "no cluster is configured: give --kubeconfig or --context, or set KUBECONFIG");
  }
  if (absl::StrContains(host, ':')) host = absl::StrCat("[", host, "]");
  return Choice{
      .cluster = {{"server", absl::StrCat("https://", host, ":", port)},
                  {"certificate-authority", absl::StrCat(kServiceAccount, "ca.crt")}},
      .user = {{"tokenFile", absl::StrCat(kServiceAccount, "token")}},
      .default_namespace = std::string(absl::StripAsciiWhitespace(
          ReadFile(absl::StrCat(kServiceAccount, "namespace")).value_or(""))),
  };
}

absl::StatusOr<Choice> Choose(const Kubeconfig& config, const std::string& name) {
  const auto find = [](const Json& entries, std::string_view what,
                       const std::string& key) -> absl::StatusOr<Json> {
    if (entries.contains(key)) return At(entries, key);
    return absl::NotFoundError(absl::StrCat("the kubeconfig has no ", what, " \"", key, "\""));
  };
  ASSIGN_OR_RETURN(const Json context, find(config.contexts, "context", name));
  Choice choice{.default_namespace = StringAt(context, "namespace")};
  ASSIGN_OR_RETURN(choice.cluster, find(config.clusters, "cluster", StringAt(context, "cluster")));
  if (const std::string& user = StringAt(context, "user"); !user.empty()) {
    ASSIGN_OR_RETURN(choice.user, find(config.users, "user", user));
  }
  for (const char* key : {"auth-provider", "username"}) {
    if (const Json& value = At(choice.user, key); !IsBlank(value)) {
      return absl::UnimplementedError(
          absl::StrCat("the kubeconfig's user sets \"", key,
                       "\", which is not supported; use a certificate, a token or an exec plugin"));
    }
  }
  return choice;
}

absl::StatusOr<Impersonation> ImpersonationOf(const Json& user, const ConnectOptions& options) {
  Impersonation as{
      .username = options.as.empty() ? StringAt(user, "as") : options.as,
      .uid = StringAt(user, "as-uid"),
      .groups = options.as_groups.empty() ? AsStrings(At(user, "as-groups")) : options.as_groups};
  for (const auto& [key, values] : At(user, "as-user-extra").items()) {
    for (std::string& value : AsStrings(values)) as.extra.emplace(key, std::move(value));
  }
  const bool has_details = !as.uid.empty() || !as.groups.empty() || !as.extra.empty();
  if (as.username.empty() && (has_details || !IsBlank(At(user, "as")))) {
    return absl::InvalidArgumentError("impersonation needs a username as text: give --as");
  }
  return as;
}

// The PEM text in `key`-data, or else in the file that `key` names. Empty if neither is set.
absl::StatusOr<std::string> Pem(const Json& settings, const std::string& key) {
  std::optional<std::string> pem = DecodeBase64(StringAt(settings, key + "-data"));
  if (!pem) {
    return absl::InvalidArgumentError(
        absl::StrCat("the kubeconfig's ", key, "-data is not base64"));
  }
  const std::string& path = StringAt(settings, key);
  if (!pem->empty() || path.empty()) return *std::move(pem);
  return ReadFile(path);
}

// The cluster as a credential plugin may ask to see it.
Json ClusterInfo(Json cluster, const std::string& ca_pem) {
  for (const Json& extension : At(cluster, "extensions")) {
    if (StringAt(extension, "name") == "client.authentication.k8s.io/exec") {
      cluster["config"] = At(extension, "extension");
    }
  }
  cluster.erase("extensions");
  cluster.erase("certificate-authority");
  if (!ca_pem.empty()) cluster["certificate-authority-data"] = absl::Base64Escape(ca_pem);
  return cluster;
}

absl::StatusOr<Credentials> LoadCredentials(const Choice& choice) {
  Credentials credentials;
  http::TlsOptions& tls = credentials.tls;
  ASSIGN_OR_RETURN(tls.ca_pem, Pem(choice.cluster, "certificate-authority"));
  tls.server_name = StringAt(choice.cluster, "tls-server-name");
  tls.skip_verification = BoolAt(choice.cluster, "insecure-skip-tls-verify").value_or(false);
  if (tls.skip_verification && !tls.ca_pem.empty()) {
    return absl::InvalidArgumentError(
        "the kubeconfig sets both a certificate authority and insecure-skip-tls-verify");
  }
  // Like kubectl, never send credentials in the clear.
  if (!StringAt(choice.cluster, "server").starts_with("https://")) return credentials;

  ASSIGN_OR_RETURN(tls.client_cert_pem, Pem(choice.user, "client-certificate"));
  ASSIGN_OR_RETURN(std::string key, Pem(choice.user, "client-key"));
  tls.client_key_pem = Secret(std::move(key));
  std::string token = StringAt(choice.user, "token");
  if (const std::string& path = StringAt(choice.user, "tokenFile"); !path.empty()) {
    const absl::StatusOr<std::string> stored = ReadFile(path);
    if (!stored.ok() && token.empty()) return stored.status();
    if (stored.ok()) token = absl::StripAsciiWhitespace(*stored);
  }
  credentials.token = Secret(token);
  const Json& exec = At(choice.user, "exec");
  if (exec.is_object() && token.empty() && tls.client_cert_pem.empty()) {
    RETURN_IF_ERROR(RunExecPlugin(exec, ClusterInfo(choice.cluster, tls.ca_pem), credentials));
  }
  return credentials;
}

}  // namespace

absl::StatusOr<Connection> LoadConnection(const ConnectOptions& options) {
  Kubeconfig config;
  for (const std::string& path : Files(options)) RETURN_IF_ERROR(MergeFile(path, config));
  const std::string& context = options.context.empty() ? config.current_context : options.context;
  if (context.empty() && (!options.kubeconfig.empty() || !config.contexts.empty())) {
    return absl::FailedPreconditionError("the kubeconfig has no current-context; give --context");
  }
  ASSIGN_OR_RETURN(Choice choice, context.empty() ? InCluster() : Choose(config, context));

  Connection connection{.server = StringAt(choice.cluster, "server"),
                        .proxy_url = StringAt(choice.cluster, "proxy-url")};
  while (connection.server.ends_with('/')) connection.server.pop_back();
  if (connection.server.empty()) {
    return absl::InvalidArgumentError("the kubeconfig's cluster has no server");
  }
  if (!absl::StrContains(connection.server, "://")) connection.server.insert(0, "https://");
  if (connection.proxy_url.empty()) {
    const bool tls = connection.server.starts_with("https://");
    const std::string proxy =
        tls ? Variable("HTTPS_PROXY", "https_proxy") : Variable("HTTP_PROXY", "http_proxy");
    if (!BypassesProxy(connection.server, Variable("NO_PROXY", "no_proxy"))) {
      connection.proxy_url = proxy;
    }
  }
  choice.cluster["server"] = connection.server;
  ASSIGN_OR_RETURN(connection.impersonation, ImpersonationOf(choice.user, options));
  if (!choice.default_namespace.empty()) connection.default_namespace = choice.default_namespace;
  connection.credentials =
      std::make_shared<CredentialSource>([choice] { return LoadCredentials(choice); });
  RETURN_IF_ERROR(connection.credentials->Get().status());
  return connection;
}

}  // namespace lockstep::kube
