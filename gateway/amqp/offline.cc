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
#include "lib/base/log.h"
#include "lib/base/parallel.h"
#include "lib/base/text.h"

namespace lockstep::gateway::identities {
namespace {

using Request = v1::PlanCredentialsRequest;

// How long our finalizer may hold up the deletion of a namespace during an outage.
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

// Removes the finalizer, and names what stays in an Event.
absl::Status Release(Runtime& runtime, const UserWork& work, std::string_view cause) {
  const view::AmqpUser& user = *work.user;
  RETURN_IF_ERROR(RemoveFinalizer(runtime.amqp_users(), user));
  std::vector<std::string> left;
  for (const std::string& name : UsernamesOf(user, work.secrets)) {
    left.push_back("broker user " + name);
  }
  for (const SecretPtr& secret : OwnSecrets::Of(runtime, user.key).All()) {
    left.push_back("Secret " + secret->key.name);
  }
  if (left.empty()) return absl::OkStatus();
  EmitEvent(runtime.client(), user, Severity::kWarning, "Abandoned",
            absl::StrCat(cause, ", which leaves behind ", ListSome(left, 10)));
  return absl::OkStatus();
}

absl::Status ReleaseAtOnce(Runtime& runtime, const Service& service, UserWork& work,
                           std::string_view cause) {
  DeleteRetiredSecrets(runtime, service, work).IgnoreError();
  return Release(runtime, work, cause);
}

absl::Status ReleaseUnlessHeld(Runtime& runtime, const Service& service, UserWork& work) {
  ASSIGN_OR_RETURN(const Holders holders, DeleteRetiredSecrets(runtime, service, work));
  if (holders.empty()) return Release(runtime, work, work.plan.abandonment().cause());
  work.next = UserWork::Next::kBackOff;
  return ReportHealth(runtime, *work.user, HeldHealth(holders));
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
            absl::StrCat(work.plan.abandonment().cause(), ", which leaves behind broker user ",
                         ListSome({usernames.begin(), usernames.end()}, 10)));
  return absl::OkStatus();
}

absl::Status ReportOutage(Runtime& runtime, const UserWork& work, const absl::Status& outage,
                          bool certain) {
  const view::AmqpUser& user = *work.user;
  if (!work.BelongsHere()) {
    // The outage of a server that the user is moving away from shows only in its own entries.
    if (!certain) return absl::OkStatus();
    api::List<api::amqp_user::Retiring> entries = user.status.retiring;
    std::erase_if(entries, [&](const auto& entry) { return !work.IsHere(entry); });
    for (auto& entry : entries) entry.message = Abbreviate(outage.message(), 512);
    return WriteBrokerUsers(runtime, work.user,
                            WithEntries(work, entries, /*keeps_published=*/true))
        .status();
  }
  if (user.deleting) return ReportHealth(runtime, user, StuckHealth(outage));
  const bool is_revoked = view::ReadHealth(user.conditions).reason == kRevoked;
  const bool stays_as_it_is = user.IsObserved() && (is_revoked || (user.ready && !certain));
  return stays_as_it_is ? absl::OkStatus() : ReportHealth(runtime, user, view::Health::Of(outage));
}

absl::Status CarryOut(Runtime& runtime, const Service& service, UserWork& work,
                      const absl::Status& outage, bool certain) {
  if (!work.forced_because.empty())
    return ReleaseAtOnce(runtime, service, work, work.forced_because);
  switch (work.plan.abandonment().scope()) {
    case v1::Abandonment::SCOPE_ALL_AT_ONCE:
      return ReleaseAtOnce(runtime, service, work, work.plan.abandonment().cause());
    case v1::Abandonment::SCOPE_ALL:
      return ReleaseUnlessHeld(runtime, service, work);
    case v1::Abandonment::SCOPE_FORMER_BROKER: {
      absl::Status problem = ForgetFormerServer(runtime, service, work);
      if (problem.ok() || absl::IsAborted(problem)) return problem;
      return ReportOutage(runtime, work, problem, certain);
    }
    default:
      return ReportOutage(runtime, work, outage, certain);
  }
}

// These two limits on the finalizer must hold even when it is the amqp service that is away.
void NoteWhetherForced(Runtime& runtime, UserWork& work) {
  const view::AmqpUser& user = *work.user;
  if (!user.deleted) return;
  const absl::Duration left = *user.deleted + kNamespacePatience - absl::Now();
  if (user.IsAbandoned()) {
    work.forced_because = "it was abandoned";
  } else if (left > absl::ZeroDuration()) {
    work.again = left;
  } else if (runtime.IsTerminating(user.key.ns).value_or(false)) {
    work.forced_because = "its namespace is being deleted and the broker cannot be used";
  }
}

// Only a live read shows that an AMQPServer is gone.
Request::Outage KindOf(const absl::Status& outage, Runtime& runtime, const kube::Key& server) {
  if (ReasonOf(outage) != kServerNotFound) return Request::OUTAGE_TEMPORARY;
  const absl::StatusOr<Json> live = runtime.client().Find(kube::kAmqpServers, server);
  return live.ok() && live->is_null() ? Request::OUTAGE_PERMANENT : Request::OUTAGE_TEMPORARY;
}

// Gets plans for the users that are being deleted or have moved on, which alone can give anything
// up. Without an answer their plans stay empty.
void AskForThoseLeaving(Runtime& runtime, const Service& service, const absl::Status& outage,
                        std::span<UserWork> batch) {
  std::vector<UserWork*> leaving;
  for (UserWork& work : batch) {
    if (work.user->deleting || !work.BelongsHere()) leaving.push_back(&work);
  }
  if (leaving.empty()) return;
  const absl::Status asked =
      AskWithoutBroker(runtime, service, KindOf(outage, runtime, batch.front().server), leaving);
  if (!asked.ok()) log::Warning("cannot plan without the broker", {{"error", asked.message()}});
}

}  // namespace

void RunOffline(Runtime& runtime, const Service& service, const absl::Status& outage, bool certain,
                std::span<UserWork> batch) {
  ParallelFor(batch.size(), kWriteWidth, [&](size_t i) { NoteWhetherForced(runtime, batch[i]); });
  AskForThoseLeaving(runtime, service, outage, batch);
  ParallelFor(batch.size(), kWriteWidth, [&](size_t i) {
    UserWork& work = batch[i];
    work.memory.ForgetIdleness();
    if (!CarryOut(runtime, service, work, outage, certain).ok()) {
      work.next = UserWork::Next::kBackOff;
    }
  });
}

}  // namespace lockstep::gateway::identities
