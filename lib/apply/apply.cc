#include "lib/apply/apply.h"

#include <algorithm>
#include <ranges>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "lib/apply/apply_object.h"
#include "lib/apply/plan.h"
#include "lib/apply/preview.h"
#include "lib/apply/prune.h"
#include "lib/apply/references.h"
#include "lib/apply/replace.h"
#include "lib/apply/usage.h"
#include "lib/apply/wait.h"
#include "lib/base/crypto.h"
#include "lib/base/parallel.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/base/time.h"
#include "lib/kube/error.h"
#include "lib/manifest/state.h"

namespace lockstep::apply {
namespace {

// For the server to start serving a kind that was just defined.
constexpr absl::Duration kDefinitionTimeout = absl::Seconds(30);

// What the steps of one run share.
struct Run {
  Run(const Context& context, std::vector<Step> planned)
      : context(context), steps(std::move(planned)), backups(context) {
    std::vector<const Result*> objects;
    for (const Step& step : steps) {
      if (step.result.resource.plural.empty()) continue;
      wanted.emplace(step.result.resource.kind, step.result.key);
      objects.push_back(&step.result);
    }
    backups.Load(objects);
  }

  void ApplyObject(const Step& step, Result& result) {
    Surroundings surroundings(context, wanted);
    apply::ApplyObject(context, {backups, surroundings}, step.request, result);
  }

  const Context& context;
  std::vector<Step> steps;
  WantedObjects wanted;
  Backups backups;
};

// Adds the steps' objects to `record`, and returns them.
std::set<Record::Id> AddToRecord(std::vector<Step>& steps, Record& record) {
  std::set<Record::Id> wanted;
  for (Step& step : steps) {
    if (!step.result.ok()) continue;
    std::vector<Record::Id> ids = {step.Id()};
    // A version that has the plain name is not found among its family.
    if (step.result.key.name == step.result.version_of) {
      ids.emplace_back(step.result.resource, step.result.key, /*family=*/false);
    }
    for (const Record::Id& id : ids) {
      Record::Member& member = record.members[id];
      member.api_version = step.result.resource.api_version;
      member.stage = step.prepared.stage();
      step.request.set_memo(member.memo);
      wanted.insert(id);
    }
  }
  return wanted;
}

// The step that this one cannot do without and that has failed. Null if there is none.
const Step* FailedNeed(const Step& step, const std::vector<Step>& steps) {
  if (step.definition && !steps[*step.definition].result.ok()) return &steps[*step.definition];
  for (const int index : step.prepared.needs()) {
    const Step& need = steps[index];
    if (need.result.ok()) continue;
    // One of ours that could not be changed is still there to be used.
    const bool is_there = need.result.decision.action() != v1::DecideResponse::ACTION_UNSPECIFIED &&
                          need.result.outcome == Outcome::kBlocked &&
                          ReasonOf(need.result.error) != "NotOwned";
    if (!is_there) return &need;
  }
  return nullptr;
}

void AwaitDefinition(const Context& context, const Result& object) {
  const absl::Time deadline = MonotonicClock().TimeNow() + kDefinitionTimeout;
  while (ReasonOf(context.client.Find(object.resource, object.key).status()) ==
             kube::kUnknownResource &&
         MonotonicClock().TimeNow() < deadline &&
         SleepFor(absl::Milliseconds(50), context.options.stop)) {
  }
}

// The server takes a moment to validate by a definition that was just changed.
void RetryUnderNewSchema(Run& run, Step& step) {
  const auto is_new_schema = [&](int index) {
    const Result& other = run.steps[index].result;
    return IsDefinition(other.resource) && other.outcome == Outcome::kUpdated;
  };
  if (std::ranges::none_of(step.prepared.prerequisites(), is_new_schema)) return;
  for (int failures = 1; absl::IsInvalidArgument(step.result.error) && failures <= 6; ++failures) {
    SleepFor(ExponentialDelay(failures, absl::Milliseconds(100), absl::Seconds(1)),
             run.context.options.stop);
    step.result.Succeed(Outcome::kUnchanged);
    run.ApplyObject(step, step.result);
  }
}

void RunStage(Run& run, int stage) {
  const Context& context = run.context;
  std::vector<Step*> due;
  for (Step& step : run.steps) {
    if (step.prepared.stage() != stage || !step.result.ok()) continue;
    if (const Step* need = FailedNeed(step, run.steps)) {
      step.result.Block(WithReason(
          absl::FailedPreconditionError("it needs " + need->result.Label()), kNeedsAnother));
    } else if (step.definition && context.options.dry_run) {
      step.result.outcome = Outcome::kCreated;
    } else {
      due.push_back(&step);
    }
  }
  ParallelFor(due.size(), kWidth, [&](size_t i) {
    Step& step = *due[i];
    if (step.definition) AwaitDefinition(context, step.result);
    const auto yielded = context.options.yielded.find(step.result.Label());
    if (yielded != context.options.yielded.end()) {
      step.request.mutable_yielded()->Assign(yielded->second.begin(), yielded->second.end());
    }
    run.ApplyObject(step, step.result);
    if (!context.options.dry_run) RetryUnderNewSchema(run, step);
    ConcludeReplacement(context, run.backups, step.result);
  });
  if (!context.options.dry_run) return;
  for (Step* step : due) ExcuseRefusal(run.steps, *step);
}

// Whether this run has pointed `user` at `version`.
bool BeganToUse(const Result& user, const Result& version) {
  if (user.outcome == Outcome::kCreated || user.outcome == Outcome::kReplaced) return true;
  return user.outcome == Outcome::kUpdated &&
         std::ranges::any_of(user.decision.differences(), [&](const v1::Difference& difference) {
           return absl::StrContains(difference.wanted(), version.key.name);
         });
}

// Another run may have found an old version unused just before this one went back to it. That run
// deletes it only if it has not changed since. So change it, now that its users are in place, and
// make it again if it has gone already.
void KeepReusedVersions(Run& run) {
  std::set<int> taken_up;
  for (const Step& user : run.steps) {
    for (const int index : user.prepared.needs()) {
      const Result& version = run.steps[index].result;
      const bool is_collected =
          !version.version_of.empty() && version.key.name != version.version_of;
      if (is_collected && version.ok() && BeganToUse(user.result, version)) taken_up.insert(index);
    }
  }
  for (const int index : taken_up) {
    Step& step = run.steps[index];
    if (step.result.outcome != Outcome::kCreated) {
      const Json touch = {{"metadata", {{"annotations", {{kReused, RandomSuffix()}}}}}};
      const absl::StatusOr<Json> touched =
          run.context.client.Patch(step.result.resource, step.result.key, touch,
                                   {.field_manager = run.context.options.policy.field_manager()});
      if (touched.ok() && !manifest::IsDeleting(*touched)) continue;
    }
    Result again = step.result;
    again.outcome = Outcome::kUnchanged;
    run.ApplyObject(step, again);
    if (again.outcome != Outcome::kUnchanged) step.result = std::move(again);
  }
}

// A kubelet can go on serving the old bytes of a replaced immutable object, even to new pods, while
// any pod on its node still refers to that name.
void WarnOfStalePods(const Context& context, std::vector<Step>& steps) {
  std::map<std::string, Usage> usages;
  for (Step& step : steps) {
    Result& config = step.result;
    if (!IsConfig(config.resource) || !config.version_of.empty()) continue;
    const bool replaced = config.outcome == Outcome::kReplaced;
    const auto is_immutable = [&] {
      return BoolAt(ParseJson(step.request.wanted()).value_or(Json()), "immutable").value_or(false);
    };
    const bool rechecked = context.options.recheck_unchanged &&
                           config.outcome == Outcome::kUnchanged && is_immutable();
    if (!replaced && !rechecked) continue;
    Usage& usage = usages.try_emplace(config.key.ns, context, config.key.ns).first->second;
    // This is only advice, so a caller that may not list pods goes without.
    if (!usage.ReadPods().ok()) return;
    const manifest::Reference reference{config.resource.kind, config.key.name};
    std::vector<std::string> pods = usage.PodsBefore(reference, absl::InfiniteFuture());
    if (!replaced && !pods.empty()) {
      const Json live = context.client.Find(config.resource, config.key).value_or(Json());
      const auto created = ParseTimestamp(StringAt(live, "metadata", "creationTimestamp"));
      pods = usage.PodsBefore(reference, created.value_or(absl::InfinitePast()));
    }
    if (pods.empty()) continue;
    config.warning = absl::StrCat(
        "pods that are older than it still use the old content, and their nodes may serve that to "
        "new pods too, until they are deleted: ",
        ListSome(pods, 5));
  }
}

// A record cannot come before its own namespace, which is in the first stage.
absl::Status RunStages(Run& run, Record* record) {
  std::set<int> stages;
  for (const Step& step : run.steps) stages.insert(step.prepared.stage());
  for (const int stage : stages) {
    if (record != nullptr && !run.context.options.dry_run) {
      const absl::Status saved = record->Save();
      if (stage > 0 || ReasonOf(saved) != kube::kNamespaceMissing) RETURN_IF_ERROR(saved);
    }
    RunStage(run, stage);
  }
  // An object that was not even tried may be missing since an earlier run was interrupted.
  for (Step& step : run.steps) {
    const bool tried = step.result.decision.action() != v1::DecideResponse::ACTION_UNSPECIFIED;
    if (!tried && !step.result.resource.plural.empty()) {
      ConcludeReplacement(run.context, run.backups, step.result);
    }
  }
  return absl::OkStatus();
}

absl::Status SaveMemos(const Run& run, Record* record) {
  if (record == nullptr || run.context.options.dry_run) return absl::OkStatus();
  for (const Step& step : run.steps) {
    if (step.result.ok()) record->members[step.Id()].memo = step.result.decision.memo();
  }
  return record->Save();
}

}  // namespace

std::string_view NameOf(Outcome outcome) {
  constexpr std::string_view kNames[] = {"unchanged", "created",  "updated", "replaced",
                                         "pruned",    "released", "blocked", "failed"};
  return kNames[static_cast<int>(outcome)];
}

void Result::Fail(absl::Status why) {
  outcome = Outcome::kFailed;
  error = std::move(why);
}

void Result::Succeed(Outcome how) {
  outcome = how;
  error = absl::OkStatus();
}

void Result::Block(absl::Status why) {
  outcome = Outcome::kBlocked;
  error = std::move(why);
}

bool Report::ok() const { return std::ranges::all_of(objects, &Result::ok); }

bool Report::ready() const {
  return std::ranges::all_of(
      objects, [](const Result& object) { return !object.readiness || object.readiness->ok(); });
}

bool Report::changed() const {
  return std::ranges::any_of(objects, [](const Result& object) {
    return object.ok() && object.outcome != Outcome::kUnchanged;
  });
}

absl::StatusOr<Report> Apply(const Context& context, std::vector<manifest::Document> manifests,
                             Record* record) {
  const bool dry_run = context.options.dry_run;
  LiveVersions live_versions(context);
  ASSIGN_OR_RETURN(std::vector<Step> planned,
                   Plan(context, std::move(manifests), record, live_versions));
  Run run(context, std::move(planned));
  std::vector<Step>& steps = run.steps;
  BlockStaleReferences(context, live_versions, record, steps);
  std::set<Record::Id> members;
  if (record != nullptr) members = AddToRecord(steps, *record);
  RETURN_IF_ERROR(RunStages(run, record));
  if (dry_run) {
    ChargeQuotas(context, steps);
  } else {
    KeepReusedVersions(run);
  }
  WarnOfStalePods(context, steps);

  Report report;
  // An object that failed may be the successor of one that has left.
  const bool complete =
      std::ranges::all_of(steps, [](const Step& step) { return step.result.ok(); });
  if (record != nullptr && complete) {
    Surroundings surroundings(context, run.wanted);
    PruneDeparted(context, {run.backups, surroundings}, members, live_versions, record->members,
                  report);
  }
  RETURN_IF_ERROR(SaveMemos(run, record));
  if (context.options.wait && complete && !dry_run) {
    AwaitReadiness(context, steps, context.options.timeout);
    RETURN_IF_ERROR(SaveMemos(run, record));
  }
  const auto results = std::views::transform(steps, &Step::result);
  report.objects.insert(report.objects.begin(), results.begin(), results.end());
  if (!dry_run) report.collection = CollectOldVersions(context, steps, live_versions, report);
  return report;
}

}  // namespace lockstep::apply
