#include "services/naming/job_run.h"

#include "absl/strings/str_cat.h"
#include "lib/base/crypto.h"
#include "lib/manifest/state.h"
#include "services/naming/input.h"

namespace lockstep::naming {
namespace {

// A memo is the hash of the spec and one of these. Memos are stored, so none may change.
constexpr std::string_view kSucceeded;
constexpr std::string_view kFailed = " failed";
constexpr std::string_view kUnfinished = " unfinished";

bool HasTtl(const Json& job) { return IntAt(job, "spec", "ttlSecondsAfterFinished").has_value(); }

std::string_view OutcomeOf(const Json& job) {
  if (manifest::IsTrue(At(job, "status"), "Complete")) return kSucceeded;
  return manifest::IsTrue(At(job, "status"), "Failed") ? kFailed : kUnfinished;
}

}  // namespace

std::optional<JobRun> JobRun::Of(const Json& wanted, const Json& live, std::string_view memo) {
  if (GroupKind(wanted) != "Job.batch" || !HasTtl(wanted)) return std::nullopt;
  Json spec = At(wanted, "spec");
  spec.erase("ttlSecondsAfterFinished");
  return JobRun(ShortHash(DumpJson(spec)), live, memo);
}

bool JobRun::IsOver() const {
  return !memo_.empty() && (live_->is_null() || manifest::IsDeleting(*live_));
}

v1::DecideResponse JobRun::Conclusion() const {
  v1::DecideResponse decision;
  decision.set_action(v1::DecideResponse::ACTION_KEEP);
  decision.set_memo(Memo(/*live_is_current=*/true));
  const std::string_view outcome = std::string_view(decision.memo()).substr(hash_.size());
  v1::Progress& progress = *decision.mutable_progress();
  if (outcome == kSucceeded) {
    decision.set_note("it has run, and its TTL removed it");
    progress.set_state(v1::Progress::STATE_READY);
    return decision;
  }
  decision.set_note(absl::StrCat(
      outcome == kFailed ? "it failed, and is gone" : "it is gone, and was not seen to finish",
      "; a change of its spec runs it again"));
  progress.set_state(v1::Progress::STATE_FAILED);
  progress.set_message(decision.note());
  return decision;
}

std::string JobRun::Memo(bool live_is_current) const {
  if (!memo_.empty() && live_->is_null()) return memo_;
  return absl::StrCat(hash_, live_is_current || !memo_.empty() ? OutcomeOf(*live_) : kUnfinished);
}

bool JobRun::MayExpire() const {
  return !memo_.empty() && (!memo_.ends_with(kUnfinished) || HasTtl(*live_));
}

}  // namespace lockstep::naming
