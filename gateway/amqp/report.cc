#include "gateway/amqp/report.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "gateway/core/report.h"
#include "lib/base/marks.h"
#include "lib/base/text.h"
#include "lib/base/time.h"
#include "lib/rpc/convert.h"

namespace lockstep::gateway::identities {
namespace {

using enum view::Health::State;
using api::amqp_user::Retiring;
using UserStatus = api::amqp_user::Status;

constexpr size_t kMostHolders = 8;

// A status keeps no more, so a finer time would always seem to differ from it.
absl::Time WholeSeconds(absl::Time time) {
  return absl::FromUnixSeconds(absl::ToUnixSeconds(time));
}

void AddSome(const Holders& names, std::string_view more, Holders& list) {
  const size_t shown = std::min(names.size(), kMostHolders);
  list.insert(list.end(), names.begin(), names.begin() + static_cast<ptrdiff_t>(shown));
  if (shown < names.size()) list.push_back(absl::StrCat(more, names.size() - shown, " more"));
}

Holders HeldBy(const UserWork& work, const Leaving& leaving, const Retiring& previous) {
  Holders before = previous.held_by;
  // The quiet period is over in a moment, and a look at the templates comes only then.
  if (leaving.holders.empty() && leaving.plan.has_idle_since() && leaving.problem.ok()) {
    return before;
  }
  // Clients that were last seen before an outage are given time to come back after it.
  const bool was_only_connected = AreAllConnections(before);
  const bool seems_unused = leaving.holders.empty() && leaving.plan.connections().empty();
  const bool broker_was_away = leaving.plan.has_connections_error() || work.plan.has_ensure();
  if (was_only_connected && seems_unused && broker_was_away) return before;

  Holders list;
  AddSome(leaving.holders, "", list);
  // A client that keeps reconnecting must not keep its user's status changing.
  Holders workloads_before = before;
  std::erase_if(workloads_before, [](const auto& name) { return name.starts_with(kConnection); });
  if (!list.empty() && list == workloads_before) return before;

  Holders connections;
  for (const v1::Connection& connection : leaving.plan.connections()) {
    connections.push_back(absl::StrCat(kConnection, Abbreviate(connection.name(), 200)));
  }
  AddSome(connections, kConnection, list);
  return list;
}

// Rounded up, so that a deadline is never cut short.
absl::Time RetiringSince() { return WholeSeconds(absl::Now() + absl::Seconds(1)); }

// The entries for this server. `published` is the username that stays, if any. With `succeeded`,
// their successor has been proven.
api::List<Retiring> RetiringList(const UserWork& work, const std::string& published,
                                 bool succeeded) {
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
                   .held_by = api::List<std::string>(HeldBy(work, leaving, previous)),
                   .message = leaving.plan.note()};
    if (!entry.since && succeeded) entry.since = RetiringSince();
    if (!leaving.problem.ok()) entry.message = Abbreviate(leaving.problem.message(), 512);
    list.push_back(std::move(entry));
  }
  return list;
}

// The entries for other servers as they are now, since their reconciles write them too. Publishing
// a credential here adds the user that it replaces there.
api::List<Retiring> RetiringElsewhere(Runtime& runtime, const UserWork& work, bool publishes) {
  const auto latest = runtime.amqp_users().Get(work.user->key);
  const UserStatus& status = (latest != nullptr ? latest : work.user)->status;
  api::List<Retiring> list = status.retiring;
  std::erase_if(list, [&](const Retiring& entry) { return work.IsHere(entry); });
  if (!publishes) return list;
  if (!status.moving_from.empty()) {
    list.push_back({.username = status.username,
                    .server = status.moving_from,
                    .secret_names = {status.secret_name}});
  }
  for (Retiring& entry : list) entry.since = entry.since.value_or(RetiringSince());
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
  return kept.empty() ? "" : "; kept while in use: " + ListSome(kept, kMostHolders);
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

std::string_view Why(v1::Plan::Cause cause) {
  switch (cause) {
    case v1::Plan::CAUSE_RENAMED:
      return ", since spec.user changed";
    case v1::Plan::CAUSE_ROTATION_REQUESTED:
      return ", as the annotation asked";
    case v1::Plan::CAUSE_ROTATION_DUE:
      return ", since rotation.every has passed";
    case v1::Plan::CAUSE_CREDENTIAL_LOST:
      return ", since the earlier Secret is gone";
    case v1::Plan::CAUSE_VHOST_DROPPED:
      return ", since workloads use a vhost that is no longer listed";
    case v1::Plan::CAUSE_PASSWORD_SUPPLIED:
      return ", since the supplied password changed";
    case v1::Plan::CAUSE_ADDRESS_CHANGED:
      return ", since the hosts, CA or vhost changed";
    case v1::Plan::CAUSE_ADOPTED:
      return ", since the adopted user's password is not known";
    case v1::Plan::CAUSE_MOVED:
      return ", since spec.serverRef changed";
    default:
      return "";
  }
}

void EmitEvents(Runtime& runtime, const UserWork& work, const UserStatus& status) {
  const view::AmqpUser& user = *work.user;
  const auto emit = [&](bool alarming, std::string_view reason, std::string_view message) {
    if (!alarming && !NodeOf(user).empty()) return;
    EmitEvent(runtime.client(), user, alarming ? Severity::kWarning : Severity::kNormal, reason,
              message);
  };
  const std::string& before = user.status.secret_name;
  const std::string& after = status.secret_name;
  const bool was_lost = work.plan.cause() == v1::Plan::CAUSE_CREDENTIAL_LOST;
  if (!after.empty() && after != before && (!before.empty() || was_lost)) {
    emit(was_lost, "Published",
         absl::StrCat("user ", status.username, " is now in Secret ", after,
                      Why(work.plan.cause())));
  }
  for (const Leaving& leaving : work.leaving) {
    if (!leaving.user_gone || !leaving.plan.has_removal()) continue;
    std::string deleted = "deleted user " + leaving.plan.username();
    if (!work.BelongsHere()) absl::StrAppend(&deleted, " on AMQPServer ", work.server.ToString());
    if (leaving.plan.user_stays()) {
      emit(false, "Retired",
           absl::StrCat("took vhost ", leaving.plan.removal().vhost(), " from user ",
                        leaving.plan.username()));
    } else if (leaving.holders.empty()) {
      emit(false, "Retired", deleted);
    } else {
      emit(true, "RetiredWhileHeld",
           absl::StrCat(deleted, " although it is held by ", ListSome(leaving.holders, 3)));
    }
  }
}

}  // namespace

absl::Status CheckNotMovedOn(Runtime& runtime, const view::AmqpUser& user) {
  const auto latest = runtime.amqp_users().Get(user.key);
  const bool has_moved_on = latest != nullptr && (latest->Server() != user.Server() ||
                                                  latest->PublishedOn() != user.PublishedOn());
  return has_moved_on ? absl::AbortedError("it has changed servers") : absl::OkStatus();
}

absl::Status ReportProgress(Runtime& runtime, const UserWork& work) {
  const view::AmqpUser& user = *work.user;
  UserStatus status = user.status;
  const bool publishes = work.plan.has_current() && work.error.ok();
  if (publishes) Publish(work.plan, status);

  const bool revoked = user.IsRevoked();
  const absl::Status unrevoked = revoked ? FirstProblem(work) : absl::OkStatus();
  const bool has_former_server = user.Servers().size() > 1;
  if (revoked && unrevoked.ok() && !has_former_server) {
    status = {.last_serial = work.plan.last_serial()};
  }
  if (revoked && has_former_server) status.last_serial = work.plan.last_serial();

  const std::string published = status.moving_from.empty() ? status.username : "";
  api::List<Retiring> own = RetiringList(work, published, publishes);
  if (!status.moving_from.empty()) {
    // An entry without a server would be taken for one beside the published credential.
    for (Retiring& entry : own) entry.server = work.server.ToString();
  }
  status.retiring = Merged(std::move(own), RetiringElsewhere(runtime, work, publishes));

  view::Health health;
  if (user.deleting) {
    health = DeletionHealth(work, status.retiring);
  } else if (!unrevoked.ok()) {
    health = view::Health::Of(WithContext(unrevoked, "not revoked yet"));
  } else if (revoked && has_former_server) {
    health = FormerServerHealth(user);
  } else if (revoked) {
    health = {kStalled, "Revoked",
              "its broker users are deleted; unset spec.revoked for a new one"};
  } else {
    health = CurrentHealth(work);
  }
  RETURN_IF_ERROR(WriteStatus(runtime.client(), runtime.amqp_users(), user, status, health));
  EmitEvents(runtime, work, status);
  return absl::OkStatus();
}

absl::Status ReportLeaving(Runtime& runtime, const UserWork& work) {
  const std::string published = work.PublishedHere();
  const bool published_is_gone = std::ranges::any_of(work.leaving, [&](const Leaving& leaving) {
    return leaving.gone && !leaving.plan.user_stays() && leaving.plan.username() == published;
  });
  EmitEvents(runtime, work, work.user->status);
  return WriteEntries(runtime, work, RetiringList(work, published, work.HasArrived()),
                      !published_is_gone);
}

absl::Status WriteEntries(Runtime& runtime, const UserWork& work,
                          const api::List<Retiring>& entries, bool keeps_published) {
  UserStatus status = work.user->status;
  if (!keeps_published && work.user->PublishedOn() == work.server) {
    status.username = status.secret_name = status.moving_from = "";
  }
  std::erase_if(status.retiring, [&](const Retiring& entry) { return work.IsHere(entry); });
  api::List<Retiring> own = entries;
  for (Retiring& entry : own) entry.server = work.server.ToString();
  status.retiring = Merged(std::move(own), status.retiring);
  return WriteBrokerUsers(runtime, work.user, status).status();
}

absl::StatusOr<std::shared_ptr<const view::AmqpUser>> WriteBrokerUsers(
    Runtime& runtime, std::shared_ptr<const view::AmqpUser> user, const UserStatus& status) {
  if (status == user->status) return user;
  const Json wanted = ToJson(status);
  Json patch = {{"metadata", {{"resourceVersion", user->resource_version}}}};
  for (const char* field : {"username", "secretName", "movingFrom", "retiring"}) {
    patch["status"][field] = At(wanted, field);
  }
  return runtime.amqp_users().Patch(user->key, patch, {.subresource = "status"});
}

absl::Status ReportHealth(Runtime& runtime, const view::AmqpUser& user,
                          const view::Health& health) {
  RETURN_IF_ERROR(CheckNotMovedOn(runtime, user));
  const auto latest = runtime.amqp_users().Get(user.key);
  const UserStatus& status = latest != nullptr ? latest->status : user.status;
  return WriteStatus(runtime.client(), runtime.amqp_users(), user, status, health);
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
