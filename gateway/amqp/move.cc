#include "gateway/amqp/move.h"

#include <algorithm>

#include "gateway/amqp/report.h"
#include "gateway/amqp/status.h"
#include "lib/preview/version1.h"

namespace lockstep::gateway::identities {
namespace {

using api::amqp_user::Retiring;

// Version 1 did not record the server, and did not let it change.
kube::Key ServerOfUnmarked(const view::AmqpUser& user, const OwnSecrets& secrets,
                           absl::FunctionRef<std::vector<ServerPtr>()> servers) {
  // All are marked before one is issued for another server, so any mark speaks for the rest.
  for (const SecretPtr& credential : secrets.credentials) {
    if (!preview::ServerMark(*credential).empty())
      return user.ServerNamed(preview::ServerMark(*credential));
  }
  if (user.IsObserved() || secrets.credentials.empty()) return user.Server();
  const SecretPtr published = secrets.Find(user.status.secret_name);
  const SecretPtr newest = std::ranges::max(secrets.credentials, {}, &view::Config::created);
  return preview::ServerOfUnmarkedCredential(published != nullptr ? *published : *newest, user,
                                             servers());
}

}  // namespace

Whereabouts::Whereabouts(const view::AmqpUser& user, const OwnSecrets& secrets,
                         absl::FunctionRef<std::vector<ServerPtr>()> servers)
    : user_(user), secrets_(secrets), unmarked_(ServerOfUnmarked(user, secrets, servers)) {}

kube::Key Whereabouts::Of(const view::Config& credential) const {
  const std::string_view mark = preview::ServerMark(credential);
  return mark.empty() ? unmarked_ : user_.ServerNamed(mark);
}

kube::Key Whereabouts::OfPublished() const {
  const SecretPtr published = secrets_.Find(user_.status.secret_name);
  return published != nullptr ? Of(*published) : user_.PublishedOn();
}

kube::Key Whereabouts::OfEntry(const Retiring& entry) const {
  if (!entry.server.empty()) return user_.ServerNamed(entry.server);
  for (const std::string& name : entry.secret_names) {
    if (const SecretPtr credential = secrets_.Find(name)) return Of(*credential);
  }
  return OfPublished();
}

api::amqp_user::Status Whereabouts::Status() const {
  const kube::Key wanted = user_.Server();
  const kube::Key published_on = OfPublished();
  api::amqp_user::Status status = user_.status;
  status.moving_from = published_on == wanted ? "" : published_on.ToString();
  for (Retiring& entry : status.retiring) {
    if (const kube::Key server = OfEntry(entry); server != wanted) entry.server = server.ToString();
  }
  // Retained credentials outlive their entries, which must then not come back.
  if (user_.deleting && user_.IsRetained() && user_.IsObserved()) return status;

  for (const SecretPtr& credential : secrets_.credentials) {
    const kube::Key server = Of(*credential);
    if (server == wanted) continue;
    const Retiring entry{.username = UsernameIn(*credential),
                         .server = server.ToString(),
                         .secret_names = {credential->key.name}};
    const auto is_listed = [&](const Retiring& listed) {
      return listed.username == entry.username && listed.server == entry.server;
    };
    const bool is_published = server == published_on && entry.username == status.username;
    const bool needs_entry = !entry.username.empty() && !is_published &&
                             std::ranges::none_of(status.retiring, is_listed);
    if (needs_entry && status.retiring.size() < kMostRetiring) status.retiring.push_back(entry);
  }
  return status;
}

bool Uses(Runtime& runtime, kube::Cache<view::AmqpServer>& servers, const view::AmqpUser& user,
          const kube::Key& server) {
  const OwnSecrets secrets = OwnSecrets::Of(runtime, user.key);
  const api::amqp_user::Status status =
      Whereabouts(user, secrets, [&] { return servers.All(); }).Status();
  const std::string name = server.ToString();
  return user.Server() == server || status.moving_from == name ||
         std::ranges::count(status.retiring, name, &Retiring::server) > 0;
}

bool MayBeMoving(const UserWork& work) {
  if (!work.BelongsHere() || work.user->IsAbandoned()) return false;
  const auto is_here = [&](const SecretPtr& credential) { return work.IsHere(*credential); };
  return !work.user->IsObserved() || !std::ranges::all_of(work.secrets.credentials, is_here);
}

absl::Status RecordMove(Runtime& runtime, kube::Cache<view::AmqpServer>& servers, UserWork& work) {
  const view::AmqpUser& user = *work.user;
  const Whereabouts whereabouts(user, work.secrets, [&] { return servers.All(); });
  for (SecretPtr& credential : work.secrets.credentials) {
    const kube::Key server = whereabouts.Of(*credential);
    if (server == work.server || !preview::ServerMark(*credential).empty()) continue;
    ASSIGN_OR_RETURN(credential, RecordServer(runtime, *credential, server));
  }
  ASSIGN_OR_RETURN(work.user, WriteBrokerUsers(runtime, work.user, whereabouts.Status()));
  return absl::OkStatus();
}

}  // namespace lockstep::gateway::identities
