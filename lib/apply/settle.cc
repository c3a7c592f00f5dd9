#include "lib/apply/settle.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lib/base/status.h"
#include "lib/base/time.h"
#include "lib/kube/error.h"
#include "lib/manifest/state.h"
#include "lib/rpc/convert.h"

namespace lockstep::apply {
namespace {

using Decision = v1::DecideResponse;

// Each write needs the object to stand still for a few requests, and its controller may be busy.
constexpr int kMaxAttempts = 20;
// For the writes of a replacement, during which the object is missing.
constexpr absl::Duration kInsistence = absl::Seconds(15);

const kube::Resource kResourceQuotas{"v1", "ResourceQuota", "resourcequotas"};

// The object changed under us. A conflict between field managers is ABORTED too, but has causes.
bool IsStale(const absl::Status& status) {
  return absl::IsAborted(status) &&
         kube::ApiErrorOf(status).value_or(kube::ApiError()).causes.empty();
}

// A quota takes a moment to notice a deletion.
bool MayPass(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) ||
         absl::IsResourceExhausted(status) || ReasonOf(status) == kube::kQuotaExceeded;
}

class Settler {
 public:
  Settler(const Context& context, Result& result, const std::function<bool()>& before_pruning)
      : context_(context), result_(result), before_pruning_(before_pruning) {}

  // ABORTED asks for another attempt.
  absl::Status Attempt(v1::DecideRequest request) {
    ASSIGN_OR_RETURN(live_, client().Find(result_.resource, result_.key));
    if (!live_.is_null()) request.set_live(DumpJson(live_));
    Decision decision;
    while (true) {
      ASSIGN_OR_RETURN(decision, context_.naming.Call(request));
      ASSIGN_OR_RETURN(const bool tried, Try(decision, request));
      if (!tried) break;
    }
    const absl::Status status = CarryOut(decision);
    decision.clear_manifest();
    decision.clear_restore();
    // After a replacement, a further attempt only confirms it.
    if (result_.outcome != Outcome::kReplaced || result_.decision.differences().empty()) {
      result_.decision = std::move(decision);
    }
    return status;
  }

 private:
  const kube::Client& client() const { return context_.client; }
  const Options& options() const { return context_.options; }

  absl::StatusOr<Json> Send(const Decision& decision, bool dry_run, bool force = true) const {
    ASSIGN_OR_RETURN(const Json manifest, ParseJson(decision.manifest()));
    const kube::WriteOptions how{
        .dry_run = dry_run, .force = force, .field_manager = options().policy.field_manager()};
    switch (decision.action()) {
      case Decision::ACTION_TRY_CREATE:
        return client().Create(result_.resource, manifest, how);
      case Decision::ACTION_RELEASE:
        return client().Patch(result_.resource, result_.key, manifest, how);
      default:
        return client().Apply(result_.resource, manifest, how);
    }
  }

  absl::StatusOr<Json> Delete(const Decision& decision, bool dry_run) const {
    return client().Delete(result_.resource, result_.key,
                           {.uid = StringAt(live_, "metadata", "uid"),
                            .propagation = decision.propagation(),
                            .dry_run = dry_run});
  }

  // Makes the dry run that `decision` asks for, if any, and adds its answer to `request`.
  absl::StatusOr<bool> Try(const Decision& decision, v1::DecideRequest& request) const {
    switch (decision.action()) {
      case Decision::ACTION_TRY_UPDATE:
        return Note(Send(decision, /*dry_run=*/true), *request.mutable_update());
      case Decision::ACTION_TRY_UNFORCED_UPDATE:
        return Note(Send(decision, /*dry_run=*/true, /*force=*/false),
                    *request.mutable_unforced_update());
      case Decision::ACTION_TRY_CREATE:
        return Note(Send(decision, /*dry_run=*/true), *request.mutable_create());
      case Decision::ACTION_TRY_DELETION:
        return Note(Delete(decision, /*dry_run=*/true), *request.mutable_deletion());
      default:
        return false;
    }
  }

  absl::StatusOr<bool> Note(const absl::StatusOr<Json>& answer, v1::Trial& trial) const {
    if (answer.ok()) {
      trial.set_object(DumpJson(*answer));
      return true;
    }
    const std::optional<kube::ApiError> refusal = kube::ApiErrorOf(answer.status());
    if (!refusal || IsStale(answer.status())) return answer.status();
    *trial.mutable_error() = rpc::ToProto(answer.status());
    if (refusal->http_status == 422) {
      for (const kube::Cause& cause : refusal->causes) trial.add_fields(cause.field);
    }
    if (ReasonOf(answer.status()) == kube::kQuotaExceeded) {
      // Without them, the decision is the cautious one.
      const auto quotas = client().List(kResourceQuotas, {.ns = result_.key.ns});
      for (const Json& quota : quotas.value_or(std::vector<Json>())) {
        trial.add_quotas(DumpJson(quota));
      }
    }
    return true;
  }

  absl::Status CarryOut(const Decision& decision) {
    const bool dry_run = options().dry_run;
    const bool changes = decision.action() == Decision::ACTION_UPDATE ||
                         decision.action() == Decision::ACTION_REPLACE;
    if (changes && options().before_change) RETURN_IF_ERROR(options().before_change(live_));
    switch (decision.action()) {
      case Decision::ACTION_KEEP:
        return absl::OkStatus();
      case Decision::ACTION_CREATE:
        return Create(decision);
      case Decision::ACTION_UPDATE:
        if (!dry_run) RETURN_IF_ERROR(Send(decision, dry_run).status());
        return Reach(Outcome::kUpdated);
      case Decision::ACTION_REPLACE:
        return dry_run ? Reach(Outcome::kReplaced) : Replace(decision);
      case Decision::ACTION_DELETE:
        if (before_pruning_ && !before_pruning_()) return absl::OkStatus();
        if (!dry_run) RETURN_IF_ERROR(Delete(decision, dry_run).status());
        return Reach(Outcome::kPruned);
      case Decision::ACTION_RELEASE:
        return dry_run ? absl::OkStatus() : Send(decision, dry_run).status();
      case Decision::ACTION_WAIT:
        // Of an object that has left its set, no more is wanted than that it goes.
        if (result_.origin.empty()) return absl::OkStatus();
        if (dry_run) return Reach(Outcome::kCreated);
        RETURN_IF_ERROR(AwaitDeletion(
            context_, result_,
            options().resume_waiting ? options().deletion_timeout : absl::ZeroDuration()));
        return absl::AbortedError("it was deleted");
      case Decision::ACTION_BLOCK:
        result_.outcome = Outcome::kBlocked;
        result_.error = rpc::FromProto(decision.error());
        return absl::OkStatus();
      case Decision::ACTION_FAIL:
        return rpc::FromProto(decision.error());
      default:
        return absl::UnimplementedError("the naming service is newer than this program");
    }
  }

  absl::Status Create(const Decision& decision) {
    if (options().dry_run) {
      // A dry run cannot see the namespace or account that a real one would have made first.
      absl::Status tried = Send(decision, /*dry_run=*/true).status();
      return absl::IsInvalidArgument(tried) ? tried : Reach(Outcome::kCreated);
    }
    if (options().rehearse) RETURN_IF_ERROR(Send(decision, /*dry_run=*/true).status());
    RETURN_IF_ERROR(Send(decision, /*dry_run=*/false).status());
    return Reach(Outcome::kCreated);
  }

  absl::Status Reach(Outcome outcome) {
    if (result_.outcome != Outcome::kReplaced) result_.outcome = outcome;
    return absl::OkStatus();
  }

  absl::Status Insist(absl::FunctionRef<absl::StatusOr<Json>()> write) const {
    const absl::Time deadline = MonotonicClock().TimeNow() + kInsistence;
    for (int failures = 1;; ++failures) {
      absl::Status status = write().status();
      if (!MayPass(status) || MonotonicClock().TimeNow() > deadline ||
          !SleepFor(ExponentialDelay(failures, absl::Milliseconds(50), absl::Seconds(1)),
                    options().stop)) {
        return status;
      }
    }
  }

  absl::Status Replace(const Decision& decision) {
    RETURN_IF_ERROR(Insist([&] { return Delete(decision, /*dry_run=*/false); }));
    RETURN_IF_ERROR(AwaitDeletion(context_, result_, options().deletion_timeout));
    result_.outcome = Outcome::kReplaced;
    absl::Status created = Insist([&] { return Send(decision, /*dry_run=*/false); });
    // If it exists, perhaps only our reply was lost. The next attempt will see.
    if (created.ok() || IsStale(created)) return created;

    if (decision.restore().empty()) {
      return WithContext(created, "the old one, which had ended, is gone and the new one failed");
    }
    ASSIGN_OR_RETURN(const Json old, ParseJson(decision.restore()));
    const absl::Status restored = Insist([&] {
      return client().Create(result_.resource, old,
                             {.field_manager = options().policy.field_manager()});
    });
    if (restored.ok()) {
      // The server credits every field to its creator. The content is safe even if this fails.
      const Json managers = {
          {"metadata", {{"managedFields", At(old, "metadata", "managedFields")}}}};
      client().Patch(result_.resource, result_.key, managers).IgnoreError();
    }
    if (absl::IsAlreadyExists(restored)) return absl::AbortedError("it exists again");
    return WithContext(created, restored.ok()
                                    ? "the old object was put back, as the new one failed"
                                    : absl::StrCat("the old object is gone (", restored.message(),
                                                   "), and the new one failed"));
  }

  const Context& context_;
  Result& result_;
  const std::function<bool()>& before_pruning_;
  Json live_;
};

}  // namespace

void Settle(const Context& context, const v1::DecideRequest& request, Result& result,
            const std::function<bool()>& before_pruning) {
  Settler settler(context, result, before_pruning);
  absl::Status status = settler.Attempt(request);
  for (int attempts = 1; IsStale(status) && attempts < kMaxAttempts; ++attempts) {
    SleepFor(Jittered(ExponentialDelay(attempts, absl::Milliseconds(5), absl::Seconds(0.5)), 1),
             context.options.stop);
    status = settler.Attempt(request);
  }
  if (!status.ok()) result.Fail(std::move(status));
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
    const absl::Time now = MonotonicClock().TimeNow();
    if (now - start >= timeout) {
      return WithReason(absl::DeadlineExceededError("still " + waiting), kStillDeleting);
    }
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

}  // namespace lockstep::apply
