#include "lib/apply/wait.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/base/parallel.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/base/time.h"
#include "lib/kube/watch.h"

namespace lockstep::apply {
namespace {

constexpr const char* kNotReady = "NotReady";
constexpr absl::Duration kLongestPause = absl::Seconds(1);
// A log shows that the wait goes on, even if nothing has changed.
constexpr absl::Duration kReminder = absl::Seconds(30);

// A Job's TTL can remove it between two reads, but a watch still has its last state. Null if not.
Json LastState(const kube::Client& client, const Result& object) {
  const absl::StatusOr<std::string> path = kube::PathOf(object.resource, {.ns = object.key.ns});
  if (!path.ok() || object.resource_version.empty()) return {};
  const kube::Call call{.path = *path,
                        .query = {{"watch", "true"},
                                  {"fieldSelector", "metadata.name=" + object.key.name},
                                  {"resourceVersion", object.resource_version},
                                  {"timeoutSeconds", "10"}}};
  Json last;
  kube::WatchDecoder decoder;
  const auto keep_deleted = [&](kube::WatchEvent event) {
    if (event.type == kube::WatchEvent::Type::kDeleted && last.is_null()) {
      last = std::move(event.object);
    }
  };
  const auto read = [&](std::string_view chunk) {
    return decoder.Feed(chunk, keep_deleted).ok() && last.is_null();
  };
  client.transport().Stream(call, absl::Seconds(15), {}, read).IgnoreError();
  return last;
}

absl::StatusOr<v1::Progress> ReadProgress(const Context& context, Step& step) {
  Result& object = step.result;
  ASSIGN_OR_RETURN(Json live, context.client.Find(object.resource, object.key));
  if (live.is_null() && !object.decision.memo().empty()) live = LastState(context.client, object);
  v1::DecideRequest request = step.request;
  request.set_only_progress(true);
  request.set_memo(object.decision.memo());
  if (!live.is_null()) {
    object.resource_version = StringAt(live, "metadata", "resourceVersion");
    request.set_live(DumpJson(live));
  }
  ASSIGN_OR_RETURN(const v1::DecideResponse answer, context.naming.Call(request));
  object.decision.set_memo(answer.memo());
  return answer.progress();
}

absl::Status ReadinessOf(const absl::StatusOr<v1::Progress>& progress) {
  if (absl::IsPermissionDenied(progress.status())) return progress.status();
  if (progress.ok() && progress->state() == v1::Progress::STATE_READY) return absl::OkStatus();
  if (progress.ok() && progress->state() == v1::Progress::STATE_FAILED) {
    return WithReason(absl::FailedPreconditionError(progress->message()), "Unhealthy");
  }
  // A read that failed may succeed the next time.
  const std::string_view why = progress.ok() ? progress->message() : progress.status().message();
  return WithReason(absl::UnavailableError(why), kNotReady);
}

std::string Describe(const std::vector<Step*>& pending) {
  std::vector<std::string> phrases;
  phrases.reserve(pending.size());
  for (const Step* step : pending) {
    phrases.push_back(
        absl::StrCat(step->result.Label(), " (", step->result.readiness->message(), ")"));
  }
  return "waiting for " + ListSome(phrases, 3);
}

}  // namespace

void AwaitReadiness(const Context& context, std::vector<Step>& steps, absl::Duration timeout) {
  std::vector<Step*> pending;
  for (Step& step : steps) {
    step.result.readiness = absl::OkStatus();
    if (step.result.decision.progress().state() != v1::Progress::STATE_READY) {
      pending.push_back(&step);
    }
  }
  const absl::Time start = MonotonicClock().TimeNow();
  std::string said;
  absl::Time said_at = start;
  for (int polls = 1;; ++polls) {
    ParallelFor(pending.size(), kWidth, [&](size_t i) {
      pending[i]->result.readiness = ReadinessOf(ReadProgress(context, *pending[i]));
    });
    std::erase_if(pending, [](const Step* step) { return step->result.readiness->ok(); });
    const auto may_become_ready = [](const Step* step) {
      return ReasonOf(*step->result.readiness) == kNotReady;
    };
    if (pending.empty() || !std::ranges::all_of(pending, may_become_ready)) return;

    const absl::Time now = MonotonicClock().TimeNow();
    if (now - start >= timeout) break;
    const std::string state = Describe(pending);
    if (now - said_at >= (state == said ? kReminder : kLongestPause) && context.options.on_wait) {
      context.options.on_wait(state);
      said = state;
      said_at = now;
    }
    SleepFor(ExponentialDelay(polls, absl::Milliseconds(50), kLongestPause), context.options.stop);
  }
  for (Step* step : pending) {
    step->result.readiness = WithContext(
        *step->result.readiness, absl::StrCat("timed out after ", absl::FormatDuration(timeout)));
  }
}

}  // namespace lockstep::apply
