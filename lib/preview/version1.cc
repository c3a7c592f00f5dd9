#include "lib/preview/version1.h"

#include <algorithm>
#include <tuple>

#include "absl/strings/match.h"
#include "lib/base/marks.h"
#include "lib/preview/inputs.h"

namespace lockstep::preview {
namespace {

// Whether the credential lists exactly this server's hosts.
bool PointsAt(const view::Config& credential, const view::AmqpServer& server) {
  const std::string_view url = credential.credential.Get("transport_url");
  const auto is_listed = [&](const std::string& host) {
    return absl::StrContains(url, "@" + host + ",") || absl::StrContains(url, "@" + host + "/");
  };
  const api::List<std::string>& hosts = server.spec.amqp.hosts;
  return std::ranges::count(url, '@') == std::ssize(hosts) && std::ranges::all_of(hosts, is_listed);
}

bool Admits(const view::AmqpServer& server, const std::string& ns) {
  const auto grants = [&](const std::string& entry) { return entry == "*" || entry == ns; };
  return server.key.ns == ns ||
         std::ranges::any_of(api::OrEmpty(server.spec.allow).namespaces, grants);
}

}  // namespace

kube::Key ServerOfUnmarkedCredential(const view::Config& credential, const view::AmqpUser& user,
                                     std::vector<std::shared_ptr<const view::AmqpServer>> servers) {
  std::erase_if(servers, [&](const auto& server) {
    return !PointsAt(credential, *server) || !Admits(*server, user.key.ns);
  });
  kube::Key wanted = user.Server();
  if (servers.empty()) return wanted;
  // Of several servers that fit, the user's own is likeliest, and then one beside it.
  const auto distance = [&](const auto& server) {
    const kube::Key& key = server->key;
    return std::tuple(key != wanted, key.ns != wanted.ns, key.ns != user.key.ns, key);
  };
  return std::ranges::min(servers, {}, distance)->key;
}

std::optional<std::string> UsernameInUnmarkedPod(
    const view::Pod& pod, std::string_view configs,
    std::vector<std::shared_ptr<const view::Config>> secrets) {
  // The copy is as old as the first credential, and has the latest.
  std::erase_if(secrets, [](const auto& secret) { return !secret->Mark(marks::kCopyOf).empty(); });
  std::ranges::sort(secrets, {}, &view::Config::created);
  std::optional<std::string> username;
  for (const auto& secret : secrets) {
    const bool is_shown = HasCredential(configs, secret->credential.Unpack());
    if (is_shown || secret->created <= pod.created) username = secret->credential.Get("username");
    if (is_shown) break;
  }
  return username;
}

}  // namespace lockstep::preview
