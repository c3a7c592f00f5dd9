#include "gateway/amqp/report.h"

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "gateway/amqp/status.h"
#include "gateway/core/report.h"
#include "lib/api/patch.h"
#include "lib/base/text.h"

namespace lockstep::gateway::identities {
namespace {

using UserStatus = api::amqp_user::Status;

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
  const auto latest = runtime.amqp_users().Get(user.key);
  const UserStatus status =
      NextStatus(work, latest != nullptr ? latest->status : user.status, absl::Now());
  RETURN_IF_ERROR(
      WriteStatus(runtime.client(), runtime.amqp_users(), user, status, HealthOf(work, status)));
  EmitEvents(runtime, work, status);
  return absl::OkStatus();
}

absl::Status ReportLeaving(Runtime& runtime, const UserWork& work) {
  EmitEvents(runtime, work, work.user->status);
  return WriteBrokerUsers(runtime, work.user, NextStatusOnFormerServer(work, absl::Now())).status();
}

absl::StatusOr<std::shared_ptr<const view::AmqpUser>> WriteBrokerUsers(
    Runtime& runtime, std::shared_ptr<const view::AmqpUser> user, const UserStatus& status) {
  if (status == user->status) return user;
  Json patch = api::PatchOfStatus(user->status, status);
  patch["metadata"]["resourceVersion"] = user->resource_version;
  return runtime.amqp_users().Patch(user->key, patch, {.subresource = "status"});
}

absl::Status ReportHealth(Runtime& runtime, const view::AmqpUser& user,
                          const view::Health& health) {
  RETURN_IF_ERROR(CheckNotMovedOn(runtime, user));
  const auto latest = runtime.amqp_users().Get(user.key);
  const UserStatus& status = latest != nullptr ? latest->status : user.status;
  return WriteStatus(runtime.client(), runtime.amqp_users(), user, status, health);
}

}  // namespace lockstep::gateway::identities
