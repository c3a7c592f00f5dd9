#include "gateway/amqp/offline.h"

#include <array>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "gateway/amqp/ask.h"
#include "gateway/amqp/evidence.h"
#include "gateway/amqp/report.h"
#include "gateway/amqp/status.h"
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

// Carries out a plan that was made without the broker. Returns what holds the Secrets that stay.
absl::StatusOr<Holders> DeleteRetiredSecrets(Runtime& runtime, const Service& service,
                                             UserWork& work) {
  LiveCheck::OfRetirements(runtime, service, std::array{&work});
  std::set<std::string> holders;
  for (const Leaving& leaving : work.leaving) {
    RETURN_IF_ERROR(leaving.problem);
    if (leaving.removable.has_value()) {
      RETURN_IF_ERROR(DeleteSecrets(runtime, *leaving.removable));
    } else {
      holders.insert(leaving.holders.begin(), leaving.holders.end());
    }
  }
  return Holders(holders.begin(), holders.end());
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

absl::Status GiveUp(Runtime& runtime, const Service& service, UserWork& work,
                    std::string_view why) {
  const view::AmqpUser& user = *work.user;
  const std::set<std::string> usernames = UsernamesOf(user, OwnSecrets::Of(runtime, user.key));
  // Nothing may hold this up, not even the amqp service. What is not deleted is named in the Event.
  if (AskWithoutBroker(runtime, service, GivingUp::kAllServers, work).ok()) {
    DeleteRetiredSecrets(runtime, service, work).IgnoreError();
  }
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
  std::set<std::string> usernames = {work.PublishedHere()};
  for (const auto& entry : user.status.retiring) {
    if (work.IsHere(entry)) usernames.insert(entry.username);
  }
  usernames.erase("");
  ASSIGN_OR_RETURN(const Holders holders, DeleteRetiredSecrets(runtime, service, work));
  if (!holders.empty()) return absl::UnavailableError("held by " + ListSome(holders, 3));
  RETURN_IF_ERROR(
      WriteBrokerUsers(runtime, work.user, WithEntries(work, {}, /*keeps_published=*/false))
          .status());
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
    return GiveUp(runtime, service, work,
                  "its namespace is being deleted and the broker cannot be used");
  }
  absl::Status problem = outage;
  ASSIGN_OR_RETURN(const bool server_is_gone, IsGone(runtime, work.server, outage));
  if (server_is_gone)
    RETURN_IF_ERROR(AskWithoutBroker(runtime, service, GivingUp::kThisServer, work));
  if (work.plan.ending() != v1::Plan::ENDING_UNSPECIFIED) {
    problem = ForgetFormerServer(runtime, service, work);
    if (problem.ok() || absl::IsAborted(problem)) return problem;
  }
  if (!certain) return absl::OkStatus();
  api::List<api::amqp_user::Retiring> entries = user.status.retiring;
  std::erase_if(entries, [&](const auto& entry) { return !work.IsHere(entry); });
  for (auto& entry : entries) entry.message = Abbreviate(problem.message(), 512);
  return WriteBrokerUsers(runtime, work.user, WithEntries(work, entries, /*keeps_published=*/true))
      .status();
}

absl::Status Delete(Runtime& runtime, const Service& service, const absl::Status& outage,
                    UserWork& work) {
  const view::AmqpUser& user = *work.user;
  const std::set<std::string> usernames = UsernamesOf(user, OwnSecrets::Of(runtime, user.key));
  if (usernames.empty()) return GiveUp(runtime, service, work, "it never had a broker user");
  if (user.Servers().size() == 1) {
    ASSIGN_OR_RETURN(const bool server_is_gone, IsGone(runtime, work.server, outage));
    if (server_is_gone) {
      RETURN_IF_ERROR(AskWithoutBroker(runtime, service, GivingUp::kAllServers, work));
      ASSIGN_OR_RETURN(const Holders holders, DeleteRetiredSecrets(runtime, service, work));
      if (holders.empty()) return Release(runtime, user, usernames, "its AMQPServer is gone");
      work.next = UserWork::Next::kBackOff;
      return ReportHealth(runtime, user, HeldHealth(holders));
    }
  }
  if (IsPastNamespacePatience(runtime, work)) {
    return GiveUp(runtime, service, work,
                  "its namespace is being deleted and the broker cannot be used");
  }
  return ReportHealth(runtime, user, StuckHealth(outage));
}

}  // namespace

void Abandon(Runtime& runtime, const Service& service, UserWork& work) {
  if (!GiveUp(runtime, service, work, "it was abandoned").ok()) {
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
    const bool revoked = view::ReadHealth(user.conditions).reason == kRevoked;
    if (!user.deleting && unchanged && (revoked || (user.ready && !certain))) return;
    const absl::Status status = user.deleting
                                    ? Delete(runtime, service, outage, work)
                                    : ReportHealth(runtime, user, view::Health::Of(outage));
    if (!status.ok()) work.next = UserWork::Next::kBackOff;
  });
}

}  // namespace lockstep::gateway::identities
