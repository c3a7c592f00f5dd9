// A replacement needs three answers from the API server: it refuses the update and blames a field
// for each cause; it finds nothing wrong with the successor but its name; and it would allow the
// deletion. The wording of its refusals differs for every kind, so it is never read.
#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "lib/base/crypto.h"
#include "lib/base/marks.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/manifest/quantity.h"
#include "lib/manifest/state.h"
#include "lib/rpc/convert.h"
#include "services/naming/difference.h"
#include "services/naming/input.h"
#include "services/naming/kinds.h"
#include "services/naming/naming.h"
#include "services/naming/ownership.h"
#include "services/naming/stamp.h"

namespace lockstep::naming {
namespace {

using Decision = v1::DecideResponse;

constexpr std::string_view kFailedRun = " failed";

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

class Decider {
 public:
  Decider(const v1::DecideRequest& request, Json live)
      : request_(request), policy_(request.policy()), live_(std::move(live)) {}

  Decision Departed() && {
    if (live_.is_null() || Annotation(live_, marks::kOwner) != policy_.owner()) return Keep();
    if (manifest::IsDeleting(live_)) return Do(Decision::ACTION_WAIT);
    const bool orphaned = !policy_.owner_reference().empty() && !RefersToOwner(live_, policy_);
    if (policy_.retain() || orphaned || IsNeverPruned(live_)) {
      return Do(Decision::ACTION_RELEASE, ReleasePatch(live_, policy_));
    }
    decision_.set_propagation(PropagationFor(live_, Json()));
    return Do(Decision::ACTION_DELETE);
  }

  absl::StatusOr<Decision> Wanted() && {
    ASSIGN_OR_RETURN(wanted_, ReadManifest(request_.wanted()));
    ASSIGN_OR_RETURN(std::vector<Json::json_pointer> left, IgnoredFields(wanted_));
    for (const std::string& text : request_.yielded()) {
      ASSIGN_OR_RETURN(left.emplace_back(), ParsePointer(text));
    }
    if (AlreadyRan()) return Do(Decision::ACTION_KEEP);
    if (const absl::Status foreign = CheckOwner(); !foreign.ok()) {
      return Refuse(Decision::ACTION_BLOCK, foreign);
    }
    if (manifest::IsDeleting(live_)) return Do(Decision::ACTION_WAIT);
    if (!live_.is_null()) Survey();

    Stamped stamped = Stamp(std::move(wanted_), live_, policy_, std::move(left));
    wanted_ = std::move(stamped.manifest);
    if (live_.is_null()) return Create();
    if (stamped.settled) return Keep();
    if (!request_.has_update()) return Do(Decision::ACTION_TRY_UPDATE, AsUpdate());
    if (request_.update().has_error()) return UpdateRefused();
    ASSIGN_OR_RETURN(const Json outcome, ParseJson(request_.update().object()));
    if (HasForeignFrozenKeys(outcome)) return Replace({"data", "binaryData"});
    return Update(outcome);
  }

 private:
  const std::string& manager() const { return policy_.field_manager(); }

  Decision Do(Decision::Action action, const Json& manifest = {}) {
    decision_.set_action(action);
    if (!manifest.is_null()) decision_.set_manifest(DumpJson(manifest));
    return std::move(decision_);
  }

  Decision Refuse(Decision::Action action, const absl::Status& why) {
    *decision_.mutable_error() = rpc::ToProto(why);
    return Do(action);
  }

  Decision Block(std::string_view reason, std::string_view message) {
    return Refuse(Decision::ACTION_BLOCK,
                  WithReason(absl::FailedPreconditionError(message), reason));
  }

  Decision Fail(const v1::Trial& trial, std::string_view context = "") {
    const absl::Status error = rpc::FromProto(trial.error());
    return Refuse(Decision::ACTION_FAIL, context.empty() ? error : WithContext(error, context));
  }

  Decision Keep() {
    *decision_.mutable_progress() = ProgressOf(live_);
    if (!decision_.memo().empty() && decision_.progress().state() == v1::Progress::STATE_FAILED) {
      absl::StrAppend(decision_.mutable_memo(), kFailedRun);
    }
    return Do(Decision::ACTION_KEEP);
  }

  void Report(const Differences& differences) {
    decision_.mutable_differences()->Assign(differences.begin(), differences.end());
  }

  // Also sets the memo by which a later decision can tell.
  bool AlreadyRan() {
    if (GroupKind(wanted_) != "Job.batch" || !IntAt(wanted_, "spec", "ttlSecondsAfterFinished")) {
      return false;
    }
    Json run = wanted_["spec"];
    run.erase("ttlSecondsAfterFinished");
    decision_.set_memo(ShortHash(DumpJson(run)));
    if (!request_.memo().starts_with(decision_.memo()) ||
        !(live_.is_null() || manifest::IsDeleting(live_))) {
      return false;
    }
    const bool failed = request_.memo().ends_with(kFailedRun);
    decision_.set_memo(request_.memo());
    decision_.set_note("it has run, and its TTL removed it");
    v1::Progress& progress = *decision_.mutable_progress();
    progress.set_state(failed ? v1::Progress::STATE_FAILED : v1::Progress::STATE_READY);
    if (failed) progress.set_message("it failed, and its TTL removed it");
    return true;
  }

  absl::Status CheckOwner() const {
    const std::string& owner = Annotation(live_, marks::kOwner);
    if (!policy_.only_owned() || live_.is_null() || owner == policy_.owner()) {
      return absl::OkStatus();
    }
    // Two controllers would take it from each other for ever. The CLI's sets are not controllers.
    const bool controlled = !owner.empty() && !owner.starts_with("Set/");
    if (!controlled && Annotation(wanted_, kAdopt) == "true") return absl::OkStatus();
    return WithReason(
        absl::FailedPreconditionError(
            controlled ? absl::StrCat("it belongs to ", owner)
                       : absl::StrCat("it exists and is not this set's; to take it over, annotate "
                                      "its manifest with ",
                                      kAdopt, ": \"true\"")),
        "NotOwned");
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

  // An apply leaves other managers' keys in place, but immutable content is wanted as a whole.
  bool HasForeignFrozenKeys(const Json& outcome) const {
    if (!IsConfig(live_) || !BoolAt(live_, "immutable").value_or(false)) return false;
    const Owners owners(live_);
    const auto foreign = [&](const Owners& field) {
      const Owners::Claim* writer = field.Writer(manager());
      return writer != nullptr && !writer->inherited && writer->manager() != manager();
    };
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
    std::vector<std::string> taken;
    for (const v1::Difference& difference : differences) {
      if (!difference.writer().empty() && difference.writer() != manager()) {
        taken.push_back(absl::StrCat(difference.path(), " (", difference.writer(), ")"));
      }
    }
    if (taken.empty() || policy_.force_conflicts()) return Do(Decision::ACTION_UPDATE, AsUpdate());
    // Only the server knows the schema, and so whether these are conflicts.
    if (!request_.has_unforced_update()) {
      return Do(Decision::ACTION_TRY_UNFORCED_UPDATE, AsUpdate());
    }
    const absl::Status unforced = rpc::FromProto(request_.unforced_update().error());
    if (unforced.ok()) return Do(Decision::ACTION_UPDATE, AsUpdate());
    if (!absl::IsAborted(unforced)) return Fail(request_.unforced_update());
    return Block("FieldConflict", absl::StrCat("another writer owns ", ListSome(taken, 5)));
  }

  Decision UpdateRefused() {
    const auto& fields = request_.update().fields();
    // An admission policy's denial names no field, and a replacement would dodge the policy.
    if (fields.empty() || std::ranges::any_of(fields, &std::string::empty)) {
      return Fail(request_.update());
    }
    return Replace({fields.begin(), fields.end()});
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
    const std::string& asked = Annotation(wanted_, kReplace);
    if (asked == "never" || (asked.empty() && Annotation(live_, kReplace) == "never")) {
      return Block("ReplacementForbidden", absl::StrCat(frozen, ", and ", kReplace, " is never"));
    }
    if (asked.empty() && IsPrecious(wanted_)) {
      return Block("ReplacementForbidden",
                   absl::StrCat(frozen, ", and deleting a ", StringAt(wanted_, "kind"),
                                " can destroy data; only the annotation ", kReplace,
                                ": allow permits that"));
    }
    if (asked.empty() && !policy_.allow_replace()) return Block("ReplacementNeeded", frozen);

    decision_.set_propagation(PropagationFor(live_, wanted_));
    if (!request_.has_deletion()) return Do(Decision::ACTION_TRY_DELETION);
    if (request_.deletion().has_error()) {
      return Fail(request_.deletion(), absl::StrCat(frozen, ", and it cannot be deleted"));
    }
    if (const Json restore = Restorable(live_); !restore.is_null()) {
      decision_.set_restore(DumpJson(restore));
    }
    if (GroupKind(live_) == "StatefulSet.apps") {
      decision_.set_note(decision_.propagation() == "Orphan"
                             ? "its pods keep running, and existing claims are unchanged"
                             : "its pods restart, and existing claims are unchanged");
    }
    return Do(Decision::ACTION_REPLACE, AsCreation());
  }

  const v1::DecideRequest& request_;
  const v1::Policy& policy_;
  const Json live_;
  Json wanted_;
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
  if (request.policy().owner().empty()) {
    return absl::InvalidArgumentError("without a wanted manifest, policy.owner must be set");
  }
  return std::move(decider).Departed();
}

}  // namespace lockstep::naming
