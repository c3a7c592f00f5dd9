// How one live object gets to its wanted state: by nothing, an update, a takeover of fields and an
// update, or as a last resort a replacement.
//
// A replacement needs three answers from the API server: it refuses every update and blames a field
// for each cause; it finds nothing wrong with the successor but its name; and it would allow the
// deletion. The wording of its refusals differs for every kind, so it is never read.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/base/marks.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/manifest/digest.h"
#include "lib/manifest/quantity.h"
#include "lib/manifest/state.h"
#include "lib/rpc/convert.h"
#include "services/naming/collateral.h"
#include "services/naming/difference.h"
#include "services/naming/input.h"
#include "services/naming/job_run.h"
#include "services/naming/kinds.h"
#include "services/naming/naming.h"
#include "services/naming/ownership.h"
#include "services/naming/stamp.h"
#include "services/naming/takeover.h"

namespace lockstep::naming {
namespace {

using Decision = v1::DecideResponse;

// Null if there is none.
absl::StatusOr<Json> ParseLive(std::string_view text) {
  if (text.empty()) return Json();
  ASSIGN_OR_RETURN(Json live, ParseJson(text));
  if (At(live, "metadata").is_object()) return live;
  return absl::InvalidArgumentError("the live object has no metadata");
}

// A full quota refuses the successor while the old object counts. That is harmless if the object
// counts as one whatever it holds, and no quota is overdrawn.
bool FitsOnceFreed(const Json& wanted, const v1::Trial& create) {
  const std::string kind = GroupKind(wanted);
  if (kind == "Pod" || kind == "PersistentVolumeClaim" || kind == "Service") return false;
  for (const std::string& text : create.quotas()) {
    const Json quota = ParseJson(text).value_or(Json());
    for (const auto& [resource, limit] : At(quota, "status", "hard").items()) {
      if (manifest::ParseQuantity(At(quota, "status", "used", resource)) >
          manifest::ParseQuantity(limit))
        return false;
    }
  }
  return !create.quotas().empty();
}

absl::Status Blocked(std::string_view reason, std::string_view message) {
  return WithReason(absl::FailedPreconditionError(message), reason);
}

std::vector<std::string> FieldsOf(const v1::Trial& trial) {
  return {trial.fields().begin(), trial.fields().end()};
}

class Decider {
 public:
  Decider(const v1::DecideRequest& request, Json live)
      : request_(request), policy_(request.policy()), live_(std::move(live)) {}

  Decision Departed() && {
    const bool ours = policy_.named() || Annotation(live_, marks::kOwner) == policy_.owner();
    if (live_.is_null() || !ours) return Keep();
    if (manifest::IsDeleting(live_)) return Do(Decision::ACTION_WAIT);
    const bool orphaned = !policy_.owner_reference().empty() && !RefersToOwner(live_, policy_);
    const std::string& asked = Annotation(live_, kPrune);
    if (policy_.named() && asked == "never") {
      return Refuse(Decision::ACTION_BLOCK,
                    Blocked("NeverPruned", absl::StrCat(kPrune, " is never")));
    }
    if (policy_.retain() || orphaned || (IsNeverPruned(live_) && !policy_.named())) {
      if (IsNeverPruned(live_)) {
        decision_.set_note(asked.empty()
                               ? absl::StrCat("its kind is kept unless ", kPrune, " is allow")
                               : absl::StrCat(kPrune, " is never"));
      }
      return Do(Decision::ACTION_RELEASE, ReleasePatch(live_, policy_));
    }
    decision_.set_propagation(PropagationFor(live_, Json()));
    // Whoever names a namespace or a claim knows what it holds.
    const bool allowed = asked == "allow" || (policy_.named() && IsPrecious(live_));
    if (auto objection = VetDeletion({.annotated = allowed})) return *std::move(objection);
    return Do(Decision::ACTION_DELETE);
  }

  absl::StatusOr<Decision> Wanted() && {
    ASSIGN_OR_RETURN(wanted_, ReadManifest(request_.wanted()));
    ASSIGN_OR_RETURN(std::vector<Json::json_pointer> left, IgnoredFields(wanted_));
    for (const std::string& text : request_.yielded()) {
      ASSIGN_OR_RETURN(left.emplace_back(), ParsePointer(text));
    }
    job_run_ = JobRun::Of(wanted_, live_, request_.memo());
    if (job_run_) {
      if (job_run_->IsOver()) return job_run_->Conclusion();
      decision_.set_memo(job_run_->Memo(/*live_is_current=*/false));
      if (policy_.watches_jobs() && !job_run_->MayExpire()) {
        wanted_["spec"].erase("ttlSecondsAfterFinished");
      }
    }
    if (request_.only_progress()) return Keep();
    if (IsSharedWithAnotherSet()) {
      left.push_back(Json::json_pointer("/metadata/annotations") / std::string(marks::kOwner));
    } else if (const absl::Status foreign = CheckOwner(); !foreign.ok()) {
      return Refuse(Decision::ACTION_BLOCK, foreign);
    }
    if (manifest::IsDeleting(live_)) return Do(Decision::ACTION_WAIT);
    if (live_.is_null()) {
      // The fields that are left to others keep their values through a replacement.
      ASSIGN_OR_RETURN(const Json replaced, ParseLive(request_.replaced()));
      wanted_ =
          Stamp(std::move(wanted_), replaced, policy_, std::move(left), /*same_content=*/false)
              .manifest;
      return Create();
    }

    Survey();
    const bool same_content = WasMadeFromWantedContent();
    Stamped stamped = Stamp(std::move(wanted_), live_, policy_, std::move(left), same_content);
    wanted_ = std::move(stamped.manifest);
    const bool may_inherit =
        !Annotation(live_, kLastApplied).empty() || !policy_.take_over_from().empty();
    if (stamped.settled && !may_inherit) return Keep();
    return Change(stamped.settled);
  }

 private:
  const std::string& manager() const { return policy_.field_manager(); }

  bool CallerCan(Decision::Action action) const { return request_.highest_action() >= action; }

  Decision Do(Decision::Action action, const Json& manifest = {}) {
    decision_.set_action(action);
    if (!manifest.is_null()) decision_.set_manifest(DumpJson(manifest));
    return std::move(decision_);
  }

  Decision Refuse(Decision::Action action, const absl::Status& why) {
    *decision_.mutable_error() = rpc::ToProto(why);
    return Do(action);
  }

  Decision Fail(const v1::Trial& trial, std::string_view context = "") {
    const absl::Status error = rpc::FromProto(trial.error());
    return Refuse(Decision::ACTION_FAIL, context.empty() ? error : WithContext(error, context));
  }

  Decision Keep() {
    *decision_.mutable_progress() = ProgressOf(live_);
    if (job_run_) decision_.set_memo(job_run_->Memo(/*live_is_current=*/true));
    return Do(Decision::ACTION_KEEP);
  }

  void Report(const Differences& differences) {
    decision_.mutable_differences()->Assign(differences.begin(), differences.end());
  }

  // Two sets can both list a namespace, say, since neither would prune it.
  bool IsSharedWithAnotherSet() const {
    const std::string& owner = Annotation(live_, marks::kOwner);
    const bool between_sets = !policy_.only_owned() && !policy_.owner().empty() && IsCliSet(owner);
    return between_sets && owner != policy_.owner() && !Adopts() && IsNeverPruned(wanted_) &&
           IsNeverPruned(live_);
  }

  static bool IsCliSet(std::string_view owner) { return owner.starts_with("Set/"); }
  bool Adopts() const {
    const std::string& asked = Annotation(wanted_, kAdopt);
    return asked.empty() ? policy_.adopt() : asked == "true";
  }

  absl::Status CheckOwner() const {
    const std::string& owner = Annotation(live_, marks::kOwner);
    // Outside a ManifestSet, naming an object is enough, unless that would take it from its owner.
    const bool free = !policy_.only_owned() && (owner.empty() || policy_.owner().empty());
    if (free || live_.is_null() || owner == policy_.owner()) return absl::OkStatus();
    // A controller would take it back for ever. The CLI's sets are not controllers.
    const bool controlled = !owner.empty() && !IsCliSet(owner);
    if (!controlled && Adopts()) return absl::OkStatus();
    std::string message =
        owner.empty() ? "it exists and is not this set's" : "it belongs to " + owner;
    if (!controlled) {
      absl::StrAppend(&message, "; to take it over, annotate its manifest with ", kAdopt,
                      ": \"true\"");
    }
    return Blocked("NotOwned", message);
  }

  // Admission may have edited the values of a Secret or ConfigMap. A generated name stands for the
  // values that we sent, and under a fixed name a dry run shows what admission makes of them.
  bool WasMadeFromWantedContent() const {
    if (!IsConfig(live_)) return false;
    if (const std::string& admitted = request_.renamed_create().object(); !admitted.empty()) {
      return manifest::ContentDigest(ParseJson(admitted).value_or(Json())) ==
             manifest::ContentDigest(live_);
    }
    const std::string& family = Annotation(live_, marks::kVersionOf);
    const Owners values = Owners(live_).Member("data");
    return !family.empty() && family == Annotation(wanted_, marks::kVersionOf) &&
           std::ranges::all_of(At(wanted_, "data").items(), [&](const auto& value) {
             return values.Member(value.key()).Includes(manager());
           });
  }

  bool HasOtherFrozenValues() const {
    return IsImmutable(live_) &&
           std::ranges::any_of(At(wanted_, "data").items(), [&](const auto& value) {
             return At(live_, "data", value.key()) != value.value();
           });
  }

  // Notes what other writers have done that we leave alone.
  void Survey() {
    if (request_.list_additions()) {
      const Differences additions = Additions(wanted_, live_, manager());
      decision_.mutable_additions()->Assign(additions.begin(), additions.end());
    }
    for (const std::string& pointer : request_.yielded()) {
      if (!IsMet(Json::json_pointer(pointer), wanted_, live_)) decision_.add_unmet(pointer);
    }
  }

  // The server ignores a resource version where there is no object, and none is as old as this. So
  // the apply creates, but cannot take over an object that appeared meanwhile.
  Json AsCreation() const {
    Json manifest = wanted_;
    manifest["metadata"]["resourceVersion"] = "1";
    return manifest;
  }

  Json AsUpdate() const {
    Json manifest = wanted_;
    manifest["metadata"]["uid"] = At(live_, "metadata", "uid");
    manifest["metadata"]["resourceVersion"] = At(live_, "metadata", "resourceVersion");
    return manifest;
  }

  Decision Create() {
    if (!request_.replaced().empty()) decision_.set_note("this finishes its replacement");
    if (const Json before = ParseJson(request_.predecessor()).value_or(Json());
        before.is_object()) {
      Differences differences = CompareManifest(wanted_, before, manager());
      std::erase_if(differences, [](const v1::Difference& difference) {
        return difference.path().starts_with("metadata.");
      });
      Report(differences);
      decision_.set_note(absl::StrCat("it follows ", StringAt(before, "metadata", "name")));
    }
    return Do(Decision::ACTION_CREATE, AsCreation());
  }

  // `settled` says that all our own fields are as wanted.
  absl::StatusOr<Decision> Change(bool settled) {
    if (HasOtherFrozenValues() && !settled && !request_.has_renamed_create() &&
        CallerCan(Decision::ACTION_TRY_RENAMED_CREATE)) {
      Json renamed = wanted_;
      renamed["metadata"]["name"] =
          SuffixedName(StringAt(wanted_, "metadata", "name"), "dry-run", 253);
      return Do(Decision::ACTION_TRY_RENAMED_CREATE, renamed);
    }
    std::optional<Takeover> takeover;
    if (CallerCan(Decision::ACTION_TAKE_OVER)) takeover.emplace(wanted_, live_, policy_);
    const bool has_leftovers = takeover && takeover->has_leftovers();
    if (settled && !has_leftovers && !(takeover && takeover->was_asked_for())) return Keep();

    if (!request_.has_update()) return Do(Decision::ACTION_TRY_UPDATE, AsUpdate());
    const v1::Trial& update = request_.update();
    if (update.has_error()) {
      if (!BlamesFields(update)) return Fail(update);
      // The content of a Secret or ConfigMap is never at fault for what else it has.
      return takeover && !IsConfig(live_) ? SearchForUpdate(*takeover) : Replace(FieldsOf(update));
    }
    ASSIGN_OR_RETURN(const Json outcome, ParseJson(update.object()));
    if (HasForeignFrozenKeys(outcome)) return Replace({"data", "binaryData"});
    if (has_leftovers) return SearchForUpdate(*takeover);
    if (takeover && takeover->inherits()) {
      return TakeOver(outcome, *takeover, takeover->Handover());
    }
    return Update(outcome);
  }

  absl::StatusOr<Decision> SearchForUpdate(const Takeover& takeover) {
    const Takeover::Finding finding = takeover.Search(request_.patches());
    if (finding.next_patch) return Do(Decision::ACTION_TRY_PATCH, *finding.next_patch);
    const v1::Trial& answer = *finding.answer;
    if (answer.has_error()) return BlamesFields(answer) ? Replace(FieldsOf(answer)) : Fail(answer);
    // A patch would do and an apply will not, for a cause that no handover mends.
    if (finding.handover.is_null()) return Fail(request_.update());
    ASSIGN_OR_RETURN(const Json outcome, ParseJson(answer.object()));
    return TakeOver(outcome, takeover, finding.handover);
  }

  Decision TakeOver(const Json& outcome, const Takeover& takeover, const Json& handover) {
    const Differences differences = CompareOutcome(outcome, live_, manager());
    if (differences.empty() && !takeover.was_asked_for()) return Keep();
    Report(differences);
    if (takeover.was_asked_for())
      decision_.set_note("its fields pass from the other manager to Lockstep");
    // A replacement would take every field, so whoever allows one allows this.
    const bool spares_replacement = request_.update().has_error() && CheckMayReplace("").ok();
    if (!policy_.force_conflicts() && !spares_replacement) {
      const auto taken = OthersFields(CompareOutcome(outcome, takeover.inherited(), manager()));
      if (!taken.empty()) return Conflict(taken);
    }
    return Do(Decision::ACTION_TAKE_OVER, handover);
  }

  std::vector<std::string> OthersFields(const Differences& differences) const {
    std::vector<std::string> fields;
    for (const v1::Difference& difference : differences) {
      if (!difference.writer().empty() && difference.writer() != manager()) {
        fields.push_back(absl::StrCat(difference.path(), " (", difference.writer(), ")"));
      }
    }
    return fields;
  }

  Decision Conflict(const std::vector<std::string>& fields) {
    return Refuse(Decision::ACTION_BLOCK,
                  Blocked("FieldConflict", "another writer owns " + ListSome(fields, 5)));
  }

  // An apply leaves other managers' keys in place, but immutable content is wanted as a whole.
  bool HasForeignFrozenKeys(const Json& outcome) const {
    if (!IsImmutable(live_)) return false;
    const Owners owners(live_);
    const auto foreign = [&](const Owners& field) { return field.IncludesOther(manager()); };
    for (const char* section : {"data", "binaryData"}) {
      for (const auto& [key, value] : At(outcome, section).items()) {
        if (!At(wanted_, section).contains(key) &&
            (foreign(owners.Member(section).Member(key)) ||
             foreign(owners.Member("stringData").Member(key)))) {
          return true;
        }
      }
    }
    return false;
  }

  Decision Update(const Json& outcome) {
    const Differences differences = CompareOutcome(outcome, live_, manager());
    if (differences.empty()) return Keep();
    Report(differences);
    const std::vector<std::string> taken = OthersFields(differences);
    if (taken.empty() || policy_.force_conflicts()) return Do(Decision::ACTION_UPDATE, AsUpdate());
    // Only the server knows the schema, and so whether these are conflicts.
    if (!request_.has_unforced_update()) {
      return Do(Decision::ACTION_TRY_UNFORCED_UPDATE, AsUpdate());
    }
    const absl::Status unforced = rpc::FromProto(request_.unforced_update().error());
    if (unforced.ok()) return Do(Decision::ACTION_UPDATE, AsUpdate());
    if (!absl::IsAborted(unforced)) return Fail(request_.unforced_update());
    return Conflict(taken);
  }

  // Reports the differences, and returns the paths of those that the server refuses.
  std::vector<std::string> ReportRefused(const std::vector<std::string>& refused) {
    Differences differences = CompareManifest(wanted_, live_, manager());
    std::vector<std::string> paths;
    for (v1::Difference& difference : differences) {
      difference.set_immutable(std::ranges::any_of(refused, [&](const std::string& field) {
        return difference.path().starts_with(field) || field.starts_with(difference.path());
      }));
      if (difference.immutable()) paths.push_back(difference.path());
    }
    if (paths.empty()) {
      paths.push_back(refused[0]);
      differences.emplace_back().set_path(refused[0]);
      differences.back().set_immutable(true);
    }
    Report(differences);
    return paths;
  }

  // `frozen` says why a replacement is needed.
  absl::Status CheckMayReplace(std::string_view frozen) const {
    const std::string& asked = Annotation(wanted_, kReplace);
    if (asked == "allow") return absl::OkStatus();
    if (asked == "never" || Annotation(live_, kReplace) == "never") {
      return Blocked("ReplacementForbidden", absl::StrCat(frozen, ", and ", kReplace, " is never"));
    }
    if (IsPrecious(wanted_)) {
      return Blocked("ReplacementForbidden",
                     absl::StrCat(frozen, ", and deleting a ", StringAt(wanted_, "kind"),
                                  " can destroy data; only the annotation ", kReplace,
                                  ": allow permits that"));
    }
    return policy_.allow_replace() ? absl::OkStatus() : Blocked("ReplacementNeeded", frozen);
  }

  // Returns a request for evidence or a refusal, or nothing if the deletion may go ahead. Then the
  // note says what else it deletes. `context` goes before a refusal.
  std::optional<Decision> VetDeletion(Deletion deletion, std::string_view context = "") {
    const auto refuse = [&](const absl::Status& why) {
      return Refuse(
          absl::IsFailedPrecondition(why) ? Decision::ACTION_BLOCK : Decision::ACTION_FAIL,
          context.empty() ? why : WithContext(why, context));
    };
    // While a binding is replaced, the stored copy of the old one grants its rights.
    const bool risks_rights =
        MayGrantRights(live_) && !deletion.annotated && !(deletion.replacement && IsBinding(live_));
    if (risks_rights && CallerCan(Decision::ACTION_LIST_GRANTS)) {
      if (!request_.has_grants()) return Do(Decision::ACTION_LIST_GRANTS);
      if (const absl::Status safe = CheckNoLockOut(live_, request_.grants()); !safe.ok()) {
        return refuse(safe);
      }
    }
    if (decision_.propagation() == "Orphan") return std::nullopt;
    if (!request_.has_dependents() && CallerCan(Decision::ACTION_LIST_DEPENDENTS)) {
      return Do(Decision::ACTION_LIST_DEPENDENTS);
    }
    absl::StatusOr<std::string> losses = WeighDependents(live_, request_.dependents(), deletion);
    if (!losses.ok()) return refuse(losses.status());
    decision_.set_note(*std::move(losses));
    return std::nullopt;
  }

  Decision Replace(const std::vector<std::string>& refused) {
    if (!request_.has_create()) {
      return Do(Decision::ACTION_TRY_CREATE, WithoutHeldAllocations(wanted_, live_));
    }
    const absl::Status created = rpc::FromProto(request_.create().error());
    if (!absl::IsAlreadyExists(created) &&
        !(ReasonOf(created) == "QuotaExceeded" && FitsOnceFreed(wanted_, request_.create()))) {
      // Without an error, the live object has gone since it was read.
      if (created.ok()) return Refuse(Decision::ACTION_FAIL, absl::AbortedError("it was deleted"));
      return Fail(request_.create(), absl::IsInvalidArgument(created)
                                         ? ""
                                         : "it cannot be updated, nor could it be created again");
    }

    const std::string frozen =
        absl::StrCat(ListSome(ReportRefused(refused), 5), " cannot be changed in place");
    if (const absl::Status allowed = CheckMayReplace(frozen); !allowed.ok()) {
      return Refuse(Decision::ACTION_BLOCK, allowed);
    }

    decision_.set_propagation(PropagationFor(live_, wanted_));
    const Deletion deletion{.replacement = true,
                            .annotated = Annotation(wanted_, kReplace) == "allow"};
    if (auto objection = VetDeletion(deletion, frozen)) return *std::move(objection);
    if (!request_.has_deletion()) return Do(Decision::ACTION_TRY_DELETION);
    if (request_.deletion().has_error()) {
      return Fail(request_.deletion(), absl::StrCat(frozen, ", and it cannot be deleted"));
    }
    if (const Json restore = Restorable(live_); !restore.is_null()) {
      decision_.set_restore(DumpJson(restore));
    }
    if (GroupKind(live_) == "StatefulSet.apps") {
      decision_.set_note(absl::StrCat(
          decision_.propagation() == "Orphan" ? "its pods keep running" : "its pods restart",
          ", and existing claims are unchanged", decision_.note().empty() ? "" : "; ",
          decision_.note()));
    }
    return Do(Decision::ACTION_REPLACE, AsCreation());
  }

  const v1::DecideRequest& request_;
  const v1::Policy& policy_;
  const Json live_;
  Json wanted_;
  std::optional<JobRun> job_run_;
  Decision decision_;
};

}  // namespace

absl::StatusOr<v1::DecideResponse> Decide(const v1::DecideRequest& request) {
  if (request.policy().field_manager().empty()) {
    return absl::InvalidArgumentError("policy.field_manager is not set");
  }
  ASSIGN_OR_RETURN(Json live, ParseLive(request.live()));
  Decider decider(request, std::move(live));
  if (!request.wanted().empty()) return std::move(decider).Wanted();
  if (request.policy().owner().empty() && !request.policy().named()) {
    return absl::InvalidArgumentError(
        "without a wanted manifest, policy.owner or policy.named must be set");
  }
  return std::move(decider).Departed();
}

}  // namespace lockstep::naming
