#include "gateway/amqp/offline.h"

#include <set>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "gateway/amqp/observe.h"
#include "gateway/amqp/report.h"
#include "gateway/core/report.h"
#include "lib/base/parallel.h"
#include "lib/base/text.h"
#include "lib/base/time.h"

namespace lockstep::gateway::identities {
namespace {

// How long a namespace's deletion waits for a broker.
constexpr absl::Duration kNamespacePatience = absl::Seconds(30);

std::set<std::string> UsernamesOf(const view::AmqpUser& user, const OwnSecrets& secrets) {
  std::set<std::string> names = {user.status.username};
  for (const auto& entry : user.status.retiring) names.insert(entry.username);
  for (const SecretPtr& secret : secrets.credentials) names.insert(UsernameIn(*secret));
  names.erase("");
  return names;
}

// Deletes those of the user's `secrets` that nothing holds, and returns what holds the others.
absl::StatusOr<Holders> DeleteUnheld(Runtime& runtime, const Service& service,
                                     const view::AmqpUser& user,
                                     const std::vector<SecretPtr>& secrets) {
  if (user.deleting && user.IsRetained()) return Holders();
  const OwnSecrets own = OwnSecrets::Of(runtime, user.key);
  std::vector<HoldQuery> queries;
  queries.reserve(secrets.size());
  for (const SecretPtr& secret : secrets) {
    queries.push_back(HoldOnUser(user, own, UsernameIn(*secret), {secret->key.name}, std::nullopt));
  }
  const auto live = LiveHolders(runtime, service, queries);
  const auto cached = CachedHolders(runtime, service, queries);
  std::set<std::string> all;
  for (size_t i = 0; i < secrets.size(); ++i) {
    ASSIGN_OR_RETURN(Holders holders, live[i]);
    if (holders.empty()) {
      ASSIGN_OR_RETURN(holders, cached[i]);
    }
    if (holders.empty()) RETURN_IF_ERROR(runtime.secrets().Delete(*secrets[i]));
    all.insert(holders.begin(), holders.end());
  }
  return Holders(all.begin(), all.end());
}

absl::Status Release(Runtime& runtime, const view::AmqpUser& user,
                     const std::set<std::string>& usernames, std::string_view why) {
  RETURN_IF_ERROR(RemoveFinalizer(runtime.amqp_users(), user));
  std::vector<std::string> left;
  left.reserve(usernames.size());
  for (const std::string& name : usernames) left.push_back("broker user " + name);
  for (const SecretPtr& secret : OwnSecrets::Of(runtime, user.key).All()) {
    left.push_back("Secret " + secret->key.name);
  }
  if (left.empty()) return absl::OkStatus();
  EmitEvent(runtime.client(), user, Severity::kWarning, "Abandoned",
            absl::StrCat(why, ", which leaves behind ", ListSome(left, 10)));
  return absl::OkStatus();
}

absl::Status GiveUp(Runtime& runtime, const Service& service, const view::AmqpUser& user,
                    std::string_view why) {
  const std::set<std::string> usernames = UsernamesOf(user, OwnSecrets::Of(runtime, user.key));
  // Nothing may hold this up. What cannot be deleted is named in the Event.
  DeleteUnheld(runtime, service, user, OwnSecrets::Of(runtime, user.key).All()).IgnoreError();
  return Release(runtime, user, usernames, why);
}

absl::StatusOr<bool> IsGone(Runtime& runtime, const kube::Key& server, const absl::Status& outage) {
  if (ReasonOf(outage) != kServerNotFound) return false;
  ASSIGN_OR_RETURN(const Json live, runtime.client().Find(kube::kAmqpServers, server));
  return live.is_null();
}

bool IsPastNamespacePatience(Runtime& runtime, UserWork& work) {
  const absl::Duration waited = absl::Now() - work.user->deleted.value_or(absl::UnixEpoch());
  if (waited >= kNamespacePatience) return runtime.IsTerminating(work.user->key.ns).value_or(false);
  work.again = kNamespacePatience - waited;
  return false;
}

// Deletes the credentials for a former server that is gone. Their broker users stay behind.
absl::Status ForgetFormerServer(Runtime& runtime, const Service& service, UserWork& work) {
  const view::AmqpUser& user = *work.user;
  std::vector<SecretPtr> secrets = work.secrets.credentials;
  std::erase_if(secrets, [&](const SecretPtr& secret) { return !work.IsHere(*secret); });
  std::set<std::string> usernames = {work.PublishedHere()};
  for (const auto& entry : user.status.retiring) {
    if (work.IsHere(entry)) usernames.insert(entry.username);
  }
  usernames.erase("");
  if (user.IsRevoked()) {
    for (const SecretPtr& secret : secrets) RETURN_IF_ERROR(runtime.secrets().Delete(*secret));
  } else {
    ASSIGN_OR_RETURN(const Holders holders, DeleteUnheld(runtime, service, user, secrets));
    if (!holders.empty()) return absl::UnavailableError("held by " + ListSome(holders, 3));
  }
  RETURN_IF_ERROR(WriteEntries(runtime, work, {}, /*keeps_published=*/false));
  EmitEvent(runtime.client(), user, Severity::kWarning, "Abandoned",
            absl::StrCat("AMQPServer ", work.server.ToString(),
                         " is gone, which leaves behind broker user ",
                         ListSome({usernames.begin(), usernames.end()}, 10)));
  return absl::OkStatus();
}

// For a server that the user is moving away from. Its outage shows only in its own entries.
absl::Status Leave(Runtime& runtime, const Service& service, const absl::Status& outage,
                   bool certain, UserWork& work) {
  const view::AmqpUser& user = *work.user;
  if (user.deleting && IsPastNamespacePatience(runtime, work)) {
    return GiveUp(runtime, service, user,
                  "its namespace is being deleted and the broker cannot be used");
  }
  absl::Status problem = outage;
  if (work.HasArrived() || user.deleting || user.IsRevoked()) {
    ASSIGN_OR_RETURN(const bool server_is_gone, IsGone(runtime, work.server, outage));
    if (server_is_gone) problem = ForgetFormerServer(runtime, service, work);
    if (problem.ok() || absl::IsAborted(problem)) return problem;
  }
  if (!certain) return absl::OkStatus();
  api::List<api::amqp_user::Retiring> entries = user.status.retiring;
  std::erase_if(entries, [&](const auto& entry) { return !work.IsHere(entry); });
  for (auto& entry : entries) entry.message = Abbreviate(problem.message(), 512);
  return WriteEntries(runtime, work, entries, /*keeps_published=*/true);
}

absl::Status Delete(Runtime& runtime, const Service& service, const absl::Status& outage,
                    UserWork& work) {
  const view::AmqpUser& user = *work.user;
  const std::set<std::string> usernames = UsernamesOf(user, OwnSecrets::Of(runtime, user.key));
  if (usernames.empty()) return GiveUp(runtime, service, user, "it never had a broker user");
  if (user.Servers().size() == 1) {
    ASSIGN_OR_RETURN(const bool server_is_gone, IsGone(runtime, work.server, outage));
    if (server_is_gone) {
      ASSIGN_OR_RETURN(const Holders holders,
                       DeleteUnheld(runtime, service, user, work.secrets.All()));
      if (holders.empty()) return Release(runtime, user, usernames, "its AMQPServer is gone");
      work.next = UserWork::Next::kBackOff;
      return ReportHealth(runtime, user, HeldHealth(holders));
    }
  }
  if (IsPastNamespacePatience(runtime, work)) {
    return GiveUp(runtime, service, user,
                  "its namespace is being deleted and the broker cannot be used");
  }
  return ReportHealth(runtime, user, StuckHealth(outage));
}

}  // namespace

void Abandon(Runtime& runtime, const Service& service, UserWork& work) {
  if (!GiveUp(runtime, service, *work.user, "it was abandoned").ok()) {
    work.next = UserWork::Next::kBackOff;
  }
}

void RunOffline(Runtime& runtime, const Service& service, const absl::Status& outage, bool certain,
                std::span<UserWork> batch) {
  ParallelFor(batch.size(), kWriteWidth, [&](size_t i) {
    UserWork& work = batch[i];
    const view::AmqpUser& user = *work.user;
    work.memory.ForgetIdleness();
    if (!work.BelongsHere()) {
      const absl::Status status = Leave(runtime, service, outage, certain, work);
      if (!status.ok()) work.next = UserWork::Next::kBackOff;
      return;
    }
    const bool unchanged = user.IsObserved();
    const bool revoked = view::ReadHealth(user.conditions).reason == "Revoked";
    if (!user.deleting && unchanged && (revoked || (user.ready && !certain))) return;
    const absl::Status status = user.deleting
                                    ? Delete(runtime, service, outage, work)
                                    : ReportHealth(runtime, user, view::Health::Of(outage));
    if (!status.ok()) work.next = UserWork::Next::kBackOff;
  });
}

}  // namespace lockstep::gateway::identities
