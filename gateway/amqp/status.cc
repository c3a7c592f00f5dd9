#include "gateway/amqp/status.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "gateway/amqp/held_by.h"
#include "lib/base/marks.h"
#include "lib/base/text.h"
#include "lib/rpc/convert.h"

namespace lockstep::gateway::identities {
namespace {

using enum view::Health::State;
using api::amqp_user::Retiring;
using UserStatus = api::amqp_user::Status;

constexpr size_t kMostLeftovers = 8;

// A status keeps no more, so a finer time would always seem to differ from it.
absl::Time WholeSeconds(absl::Time time) {
  return absl::FromUnixSeconds(absl::ToUnixSeconds(time));
}

HeldBy NextHeldBy(const Leaving& leaving, HeldBy before) {
  if (leaving.search_failed) return before;
  // The quiet period is over in a moment, and a look at the templates comes only then.
  if (leaving.holders.empty() && leaving.plan.has_idle_since() && leaving.problem.ok()) {
    return before;
  }
  if (leaving.holders.empty() && leaving.plan.awaits_clients()) return before;

  HeldBy found = HeldBy::Of(leaving.holders, leaving.plan);
  // A client that keeps reconnecting must not keep its user's status changing.
  if (!found.workloads.empty() && found.workloads == before.workloads) return before;
  return found;
}

// As Progress.Retiring.since asks for it.
absl::Time RetiringSince(absl::Time now) { return WholeSeconds(now + absl::Seconds(1)); }

// The entries for this server. `published` is the username that stays, if any. With `succeeded`,
// their successor has been proven.
api::List<Retiring> RetiringList(const UserWork& work, const std::string& published, bool succeeded,
                                 absl::Time now) {
  api::List<Retiring> list;
  for (const Leaving& leaving : work.leaving) {
    const std::string& username = leaving.plan.username();
    if (leaving.gone || leaving.plan.user_stays() || list.size() == kMostRetiring) continue;
    if (username == published && !work.user->deleting) continue;
    const Retiring& previous = work.user->RetiringEntry(work.server, username);
    const auto& secrets = leaving.plan.secret_names();
    Retiring entry{.username = username,
                   .secret_names = api::List<std::string>(secrets.begin(), secrets.end()),
                   .since = previous.since,
                   .held_by = NextHeldBy(leaving, HeldBy::Read(previous)).ToList(),
                   .message = leaving.plan.note()};
    if (!entry.since && succeeded) entry.since = RetiringSince(now);
    if (!leaving.problem.ok()) entry.message = Abbreviate(leaving.problem.message(), 512);
    list.push_back(std::move(entry));
  }
  return list;
}

// The entries of `status` for other servers. Publishing a credential here adds the user that it
// replaces there.
api::List<Retiring> RetiringElsewhere(const UserWork& work, const UserStatus& status,
                                      bool publishes, absl::Time now) {
  api::List<Retiring> list = status.retiring;
  std::erase_if(list, [&](const Retiring& entry) { return work.IsHere(entry); });
  if (!publishes) return list;
  if (!status.moving_from.empty()) {
    list.push_back({.username = status.username,
                    .server = status.moving_from,
                    .secret_names = {status.secret_name}});
  }
  for (Retiring& entry : list) entry.since = entry.since.value_or(RetiringSince(now));
  return list;
}

// Every server's reconcile must arrive at the same order, or they would never stop writing.
api::List<Retiring> Merged(api::List<Retiring> list, const api::List<Retiring>& more) {
  list.insert(list.end(), more.begin(), more.end());
  std::ranges::stable_sort(list, std::greater(), &Retiring::server);
  list.resize(std::min(list.size(), kMostRetiring));
  return list;
}

absl::Status FirstProblem(const UserWork& work) {
  absl::Status problem = work.error;
  for (const Leaving& leaving : work.leaving) problem.Update(leaving.problem);
  return problem;
}

view::Health DeletionHealth(const UserWork& work, const api::List<Retiring>& retiring) {
  if (const absl::Status problem = FirstProblem(work); !problem.ok()) return StuckHealth(problem);
  Holders holders;
  for (const Retiring& entry : retiring) {
    holders.insert(holders.end(), entry.held_by.begin(), entry.held_by.end());
  }
  if (!holders.empty()) return HeldHealth(holders);
  if (work.user->Servers().size() > 1) return FormerServerHealth(*work.user);
  return {kProgressing, "Deleting", "making sure that no client is connected"};
}

// What the current user keeps although its spec no longer asks for it, as the end of a sentence.
std::string Leftovers(const UserWork& work) {
  std::vector<std::string> kept;
  for (const Leaving& leaving : work.leaving) {
    if (leaving.gone || !leaving.plan.user_stays()) continue;
    if (leaving.plan.has_removal()) kept.push_back("vhost " + leaving.plan.removal().vhost());
    for (const SecretPtr& copy : work.secrets.copies) {
      if (std::ranges::count(leaving.plan.secret_names(), copy->key.name) == 0) continue;
      kept.push_back("the earlier copy " + copy->key.name);
    }
  }
  return kept.empty() ? "" : "; kept while in use: " + ListSome(kept, kMostLeftovers);
}

view::Health CurrentHealth(const UserWork& work) {
  if (const absl::Status refusal = rpc::FromProto(work.plan.error()); !refusal.ok()) {
    view::Health health = view::Health::Of(refusal);
    if (absl::IsFailedPrecondition(refusal)) health.state = kStalled;
    return health;
  }
  if (!work.error.ok()) return view::Health::Of(work.error);
  return {kReady, "Ready",
          absl::StrCat("the credential is in Secret ", work.plan.current().secret_name(),
                       Leftovers(work))};
}

void Publish(const v1::Plan& plan, UserStatus& status) {
  const v1::Credential& current = plan.current();
  status.username = current.data().at("username");
  status.secret_name = current.secret_name();
  status.issued_at = WholeSeconds(rpc::FromProto(current.issued_at()));
  status.moving_from.clear();
  status.rotated_for = current.rotated_for();
  status.last_serial = plan.last_serial();
}

}  // namespace

UserStatus NextStatus(const UserWork& work, const UserStatus& latest, absl::Time now) {
  const view::AmqpUser& user = *work.user;
  UserStatus status = user.status;
  const bool publishes = work.plan.has_current() && work.error.ok();
  if (publishes) Publish(work.plan, status);

  if (user.IsRevoked() && user.Servers().size() > 1) {
    status.last_serial = work.plan.last_serial();
  } else if (user.IsRevoked() && FirstProblem(work).ok()) {
    status = {.last_serial = work.plan.last_serial()};
  }

  const std::string published = status.moving_from.empty() ? status.username : "";
  api::List<Retiring> own = RetiringList(work, published, publishes, now);
  if (!status.moving_from.empty()) {
    // An entry without a server would be taken for one beside the published credential.
    for (Retiring& entry : own) entry.server = work.server.ToString();
  }
  status.retiring = Merged(std::move(own), RetiringElsewhere(work, latest, publishes, now));
  return status;
}

view::Health HealthOf(const UserWork& work, const UserStatus& next) {
  const view::AmqpUser& user = *work.user;
  if (user.deleting) return DeletionHealth(work, next.retiring);
  if (!user.IsRevoked()) return CurrentHealth(work);
  if (const absl::Status problem = FirstProblem(work); !problem.ok()) {
    return view::Health::Of(WithContext(problem, "not revoked yet"));
  }
  if (user.Servers().size() > 1) return FormerServerHealth(user);
  return {kStalled, kRevoked, "its broker users are deleted; unset spec.revoked for a new one"};
}

UserStatus NextStatusOnFormerServer(const UserWork& work, absl::Time now) {
  const std::string published = work.PublishedHere();
  const bool published_is_gone = std::ranges::any_of(work.leaving, [&](const Leaving& leaving) {
    return leaving.gone && !leaving.plan.user_stays() && leaving.plan.username() == published;
  });
  return WithEntries(work, RetiringList(work, published, work.HasArrived(), now),
                     !published_is_gone);
}

UserStatus WithEntries(const UserWork& work, api::List<Retiring> entries, bool keeps_published) {
  UserStatus status = work.user->status;
  if (!keeps_published && work.user->PublishedOn() == work.server) {
    status.username = status.secret_name = status.moving_from = "";
  }
  std::erase_if(status.retiring, [&](const Retiring& entry) { return work.IsHere(entry); });
  for (Retiring& entry : entries) entry.server = work.server.ToString();
  status.retiring = Merged(std::move(entries), status.retiring);
  return status;
}

view::Health FormerServerHealth(const view::AmqpUser& user) {
  return {
      kProgressing, "OnFormerServer",
      absl::StrCat(user.deleting ? "deletion" : "revocation",
                   " waits for its broker users on AMQPServer ", user.Servers().back().ToString(),
                   "; if that broker is gone for good, delete the AMQPServer and give it the "
                   "annotation ",
                   marks::kAbandon, "=true")};
}

view::Health HeldHealth(const Holders& holders) {
  return {kProgressing, "Held",
          absl::StrCat("deletion waits for ", ListSome(holders, 3),
                       "; stop them, or set spec.revoked to cut them off")};
}

view::Health StuckHealth(const absl::Status& error) {
  return {kRetrying, ReasonOf(error, "Error"),
          absl::StrCat("deletion is stuck: ", error.message(),
                       "; to give up and leave its broker "
                       "users behind, set the annotation ",
                       marks::kAbandon, "=true")};
}

}  // namespace lockstep::gateway::identities
