#include "lib/apply/apply_object.h"

#include "absl/strings/str_cat.h"
#include "lib/apply/live_versions.h"
#include "lib/apply/replace.h"
#include "lib/base/status.h"
#include "lib/base/time.h"
#include "lib/kube/error.h"
#include "lib/rpc/convert.h"

namespace lockstep::apply {
namespace {

using Decision = v1::DecideResponse;

// Each write needs the object to stand still for a few requests, and its controller may be busy.
constexpr int kMaxAttempts = 20;

// The object changed under us. A conflict between field managers is ABORTED too, but has causes.
bool IsStale(const absl::Status& status) {
  return absl::IsAborted(status) &&
         kube::ApiErrorOf(status).value_or(kube::ApiError()).causes.empty();
}

class ObjectApplier {
 public:
  ObjectApplier(const Context& context, const DeletionContext& deletion, Result& result)
      : context_(context), deletion_(deletion), result_(result) {}

  // ABORTED asks for another attempt.
  absl::Status Attempt(v1::DecideRequest request) {
    ASSIGN_OR_RETURN(live_, client().Find(result_.resource, result_.key));
    if (!live_.is_null()) request.set_live(DumpJson(live_));
    if (live_.is_null()) {
      RETURN_IF_ERROR(WithContext(deletion_.backups.LoadError(result_), "looking for its backup"));
      request.set_replaced(deletion_.backups.Find(result_));
    }
    result_.resource_version = StringAt(live_, "metadata", "resourceVersion");
    if (took_over_) request.mutable_policy()->set_force_conflicts(true);
    request.set_highest_action(Decision::ACTION_TAKE_OVER);
    Decision decision;
    while (true) {
      ASSIGN_OR_RETURN(decision, context_.naming.Call(request));
      ASSIGN_OR_RETURN(const bool tried, Try(decision, request));
      if (!tried) break;
    }
    const absl::Status status = CarryOut(decision);
    decision.clear_manifest();
    decision.clear_restore();
    // After a replacement or a takeover, a further attempt may only confirm it.
    const bool confirms = result_.outcome == Outcome::kReplaced
                              ? !result_.decision.differences().empty()
                              : took_over_ && decision.action() == Decision::ACTION_KEEP;
    if (!confirms) {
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
      case Decision::ACTION_TRY_RENAMED_CREATE:
        return client().Create(result_.resource, manifest, how);
      case Decision::ACTION_RELEASE:
      case Decision::ACTION_TRY_PATCH:
      case Decision::ACTION_TAKE_OVER:
        return client().Patch(result_.resource, result_.key, manifest, how);
      default:
        break;
    }
    ASSIGN_OR_RETURN(Json applied, client().Apply(result_.resource, manifest, how));
    if (!dry_run) result_.resource_version = StringAt(applied, "metadata", "resourceVersion");
    return applied;
  }

  absl::StatusOr<Json> Delete(const Decision& decision, bool dry_run) const {
    // Another run may have begun to use a Secret or ConfigMap since it was found unused.
    const bool prunes_config =
        decision.action() == Decision::ACTION_DELETE && IsConfig(result_.resource);
    return client().Delete(
        result_.resource, result_.key,
        {.uid = StringAt(live_, "metadata", "uid"),
         .resource_version = prunes_config ? StringAt(live_, "metadata", "resourceVersion") : "",
         .propagation = decision.propagation(),
         .dry_run = dry_run});
  }

  // Gets the evidence that `decision` asks for, if any, and adds it to `request`.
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
      case Decision::ACTION_TRY_PATCH:
        return Note(Send(decision, /*dry_run=*/true), *request.add_patches());
      case Decision::ACTION_TRY_RENAMED_CREATE:
        return Note(Send(decision, /*dry_run=*/true), *request.mutable_renamed_create());
      case Decision::ACTION_LIST_DEPENDENTS:
        *request.mutable_dependents() = deletion_.surroundings.DependentsOf(live_);
        return true;
      case Decision::ACTION_LIST_GRANTS: {
        ASSIGN_OR_RETURN(*request.mutable_grants(), deletion_.surroundings.GrantsAround(live_));
        return true;
      }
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
      const auto quotas = client().List(kube::kResourceQuotas, {.ns = result_.key.ns});
      for (const Json& quota : quotas.value_or(std::vector<Json>())) {
        trial.add_quotas(DumpJson(quota));
      }
    }
    return true;
  }

  absl::Status CarryOut(const Decision& decision) {
    const bool dry_run = options().dry_run;
    const bool changes = decision.action() == Decision::ACTION_UPDATE ||
                         decision.action() == Decision::ACTION_TAKE_OVER ||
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
        return Replace(decision);
      case Decision::ACTION_TAKE_OVER:
        if (dry_run) return Reach(Outcome::kUpdated);
        RETURN_IF_ERROR(Send(decision, dry_run).status());
        took_over_ = true;
        result_.outcome = Outcome::kUpdated;
        return absl::AbortedError("its fields were taken over, but it was not updated");
      case Decision::ACTION_DELETE:
        if (deletion_.may_prune && !deletion_.may_prune(live_)) return absl::OkStatus();
        RETURN_IF_ERROR(Delete(decision, dry_run).status());
        deletion_.surroundings.NoteDeleted(live_);
        return Reach(Outcome::kPruned);
      case Decision::ACTION_RELEASE:
        RETURN_IF_ERROR(Send(decision, dry_run).status());
        return Reach(Outcome::kReleased);
      case Decision::ACTION_WAIT:
        // Of an object that has left its set, no more is wanted than that it goes.
        if (result_.origin.empty()) return absl::OkStatus();
        if (dry_run) return Reach(Outcome::kCreated);
        RETURN_IF_ERROR(
            AwaitDeletion(context_, result_,
                          options().resume_waiting ? options().timeout : absl::ZeroDuration()));
        return absl::AbortedError("it was deleted");
      case Decision::ACTION_BLOCK:
        result_.Block(rpc::FromProto(decision.error()));
        return absl::OkStatus();
      case Decision::ACTION_FAIL:
        return rpc::FromProto(decision.error());
      default:
        return absl::UnimplementedError("the naming service is newer than this program");
    }
  }

  absl::Status Create(const Decision& decision) {
    const auto create = [&] { return Send(decision, options().dry_run).status(); };
    if (options().rehearse) RETURN_IF_ERROR(Send(decision, /*dry_run=*/true).status());
    RETURN_IF_ERROR(deletion_.backups.HasAny(result_) ? RetryWrite(context_, create) : create());
    return Reach(Outcome::kCreated);
  }

  absl::Status Reach(Outcome outcome) {
    if (result_.outcome != Outcome::kReplaced) result_.outcome = outcome;
    return absl::OkStatus();
  }

  // If the creation fails, ConcludeReplacement() puts the old object back.
  absl::Status Replace(const Decision& decision) {
    const bool restorable = !decision.restore().empty();
    if (restorable) {
      const absl::Status stored =
          WithContext(deletion_.backups.Store(result_, decision.restore()),
                      "it has to be replaced, and the old object cannot be backed up first");
      if (absl::IsPermissionDenied(stored)) {
        result_.Block(WithReason(stored, "NoBackup"));
        return absl::OkStatus();
      }
      RETURN_IF_ERROR(stored);
    }
    if (options().dry_run) return Reach(Outcome::kReplaced);

    RETURN_IF_ERROR(
        RetryWrite(context_, [&] { return Delete(decision, /*dry_run=*/false).status(); }));
    RETURN_IF_ERROR(AwaitDeletion(context_, result_, options().timeout));
    result_.outcome = Outcome::kReplaced;
    absl::Status created =
        RetryWrite(context_, [&] { return Send(decision, /*dry_run=*/false).status(); });
    // If it exists, perhaps only our reply was lost. The next attempt will see.
    if (restorable || IsStale(created)) return created;
    return WithContext(created, "the old one, which had ended, is gone and the new one failed");
  }

  const Context& context_;
  const DeletionContext& deletion_;
  Result& result_;
  Json live_;
  bool took_over_ = false;
};

}  // namespace

void ApplyObject(const Context& context, const DeletionContext& deletion,
                 const v1::DecideRequest& request, Result& result) {
  ObjectApplier applier(context, deletion, result);
  absl::Status status = applier.Attempt(request);
  for (int attempts = 1; IsStale(status) && attempts < kMaxAttempts; ++attempts) {
    SleepFor(Jittered(ExponentialDelay(attempts, absl::Milliseconds(5), absl::Seconds(0.5)), 1),
             context.options.stop);
    status = applier.Attempt(request);
  }
  if (!status.ok()) result.Fail(std::move(status));
}

}  // namespace lockstep::apply
