#include "lib/apply/replace.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lib/base/status.h"
#include "lib/base/time.h"
#include "lib/kube/error.h"
#include "lib/manifest/state.h"

namespace lockstep::apply {
namespace {

constexpr absl::Duration kRetryPeriod = absl::Seconds(15);

// A quota takes a moment to notice a deletion.
bool MayPass(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) ||
         absl::IsResourceExhausted(status) || ReasonOf(status) == kube::kQuotaExceeded;
}

bool MayWait(const Context& context, absl::Time deadline) {
  if (MonotonicClock().TimeNow() >= deadline) return false;
  return !context.options.may_wait || context.options.may_wait();
}

absl::Status PutBack(const Context& context, const Result& object, const std::string& backup) {
  ASSIGN_OR_RETURN(const Json old, ParseJson(backup));
  kube::Resource resource = object.resource;
  resource.api_version = StringAt(old, "apiVersion");
  const kube::WriteOptions how{.field_manager = context.options.policy.field_manager()};
  RETURN_IF_ERROR(
      RetryWrite(context, [&] { return context.client.Create(resource, old, how).status(); }));
  // The server credits every field to its creator. The content is safe even if this fails.
  const Json managers = {{"metadata", {{"managedFields", At(old, "metadata", "managedFields")}}}};
  context.client.Patch(resource, object.key, managers).IgnoreError();
  return absl::OkStatus();
}

// Returns whether the object, old or new, is there to stay.
bool EnsureItExists(const Context& context, const std::string& backup, Result& failed) {
  const absl::StatusOr<Json> live = context.client.Find(failed.resource, failed.key);
  if (!live.ok() || manifest::IsDeleting(*live)) return false;
  if (!live->is_null()) return true;
  const absl::Status restored = PutBack(context, failed, backup);
  failed.error = WithContext(
      failed.error, restored.ok() ? "the old object was put back, as the new one failed"
                                  : absl::StrCat("the old object could not be put back yet (",
                                                 restored.message(), "), and the new one failed"));
  return restored.ok();
}

}  // namespace

absl::Status RetryWrite(const Context& context, absl::FunctionRef<absl::Status()> write) {
  const absl::Time deadline = MonotonicClock().TimeNow() + kRetryPeriod;
  for (int failures = 1;; ++failures) {
    absl::Status status = write();
    if (!MayPass(status) || !MayWait(context, deadline) ||
        !SleepFor(ExponentialDelay(failures, absl::Milliseconds(50), absl::Seconds(1)),
                  context.options.stop)) {
      return status;
    }
  }
}

absl::Status AwaitDeletion(const Context& context, const Result& object, absl::Duration timeout) {
  const absl::Time start = MonotonicClock().TimeNow();
  absl::Time next_word = start + absl::Seconds(1);
  for (int polls = 1;; ++polls) {
    const absl::StatusOr<Json> live = context.client.Find(object.resource, object.key);
    if (live.ok() && !manifest::IsDeleting(*live)) return absl::OkStatus();
    if (!live.ok() && !MayPass(live.status())) return live.status();

    const auto finalizers = AsStrings(At(live.value_or(Json()), "metadata", "finalizers"));
    const std::string waiting = absl::StrCat("waiting for its deletion to finish",
                                             finalizers.empty() ? "" : ", held by finalizer ",
                                             absl::StrJoin(finalizers, ", "));
    if (!MayWait(context, start + timeout)) {
      return WithReason(absl::DeadlineExceededError("still " + waiting), kStillDeleting);
    }
    const absl::Time now = MonotonicClock().TimeNow();
    if (now >= next_word && context.options.on_wait) {
      context.options.on_wait(absl::StrCat(object.Label(), ": ", waiting));
      next_word = now + absl::Seconds(10);
    }
    if (!SleepFor(ExponentialDelay(polls, absl::Milliseconds(20), absl::Seconds(0.5)),
                  context.options.stop)) {
      return absl::CancelledError("stopped while " + waiting);
    }
  }
}

void ConcludeReplacement(const Context& context, Backups& backups, Result& result) {
  if (context.options.dry_run || !backups.HasAny(result)) return;
  // The new object has not been tried, even if the old one has gone by now.
  if (ReasonOf(result.error) == kStillDeleting) return;
  // A backup that is not whole was never acted on.
  const std::string backup = backups.Find(result);
  if (!result.ok() && !backup.empty() && !EnsureItExists(context, backup, result)) return;
  if (const absl::Status erased = backups.Erase(result); !erased.ok() && result.ok()) {
    result.Fail(WithContext(erased, "it is as wanted, but its old backup remains"));
  }
}

}  // namespace lockstep::apply
