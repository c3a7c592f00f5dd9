#include "lib/apply/apply.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/apply/plan.h"
#include "lib/apply/prune.h"
#include "lib/apply/settle.h"
#include "lib/apply/usage.h"
#include "lib/base/crypto.h"
#include "lib/base/parallel.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/base/time.h"
#include "lib/kube/error.h"

namespace lockstep::apply {
namespace {

// For the server to start serving a kind that was just defined.
constexpr absl::Duration kDefinitionTimeout = absl::Seconds(30);

// Adds the steps' objects to `record`, and returns them.
std::set<Record::Id> Enrol(std::vector<Step>& steps, Record& record) {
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
    if (need.result.outcome == Outcome::kFailed || ReasonOf(need.result.error) == "NotOwned") {
      return &need;
    }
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

void RunStage(const Context& context, int stage, std::vector<Step>& steps) {
  std::vector<Step*> due;
  for (Step& step : steps) {
    if (step.prepared.stage() != stage || !step.result.ok()) continue;
    if (const Step* need = FailedNeed(step, steps)) {
      step.result.outcome = Outcome::kBlocked;
      step.result.error = WithReason(
          absl::FailedPreconditionError("it needs " + need->result.Label()), kNeedsAnother);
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
    Settle(context, step.request, step.result);
  });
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
    const bool rechecked = context.options.look_for_stale_pods &&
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
absl::Status RunStages(const Context& context, std::vector<Step>& steps, Record* record) {
  std::set<int> stages;
  for (const Step& step : steps) stages.insert(step.prepared.stage());
  for (const int stage : stages) {
    if (record != nullptr && !context.options.dry_run) {
      const absl::Status saved = record->Save();
      if (stage > 0 || ReasonOf(saved) != kube::kNamespaceMissing) RETURN_IF_ERROR(saved);
    }
    RunStage(context, stage, steps);
  }
  return absl::OkStatus();
}

}  // namespace

std::string_view NameOf(Outcome outcome) {
  constexpr std::string_view kNames[] = {"unchanged", "created", "updated", "replaced",
                                         "pruned",    "blocked", "failed"};
  return kNames[static_cast<int>(outcome)];
}

void Result::Fail(absl::Status why) {
  outcome = Outcome::kFailed;
  error = std::move(why);
}

bool Report::ok() const { return std::ranges::all_of(objects, &Result::ok); }

bool Report::changed() const {
  return std::ranges::any_of(objects, [](const Result& object) {
    return object.ok() && object.outcome != Outcome::kUnchanged;
  });
}

absl::StatusOr<Report> Apply(const Context& context, std::vector<manifest::Document> manifests,
                             Record* record) {
  // Without a record, a key that is never kept serves: a live version is reused by its content.
  const Secret key = record == nullptr ? Secret(RandomBytes(32)) : record->key();
  Shelf shelf(context);
  ASSIGN_OR_RETURN(std::vector<Step> steps, Plan(context, std::move(manifests), key, shelf));
  std::set<Record::Id> wanted;
  if (record != nullptr) wanted = Enrol(steps, *record);
  RETURN_IF_ERROR(RunStages(context, steps, record));
  WarnOfStalePods(context, steps);

  Report report;
  for (const Step& step : steps) report.objects.push_back(step.result);
  const bool dry_run = context.options.dry_run;
  if (record != nullptr) {
    for (const Step& step : steps) {
      if (step.result.ok()) record->members[step.Id()].memo = step.result.decision.memo();
    }
    // An object that failed may be the successor of one that has left.
    if (report.ok()) PruneDeparted(context, wanted, shelf, *record, report);
    if (!dry_run) RETURN_IF_ERROR(record->Save());
  }
  if (!dry_run) report.collection = CollectOldVersions(context, steps, shelf, report);
  return report;
}

}  // namespace lockstep::apply
