#include "cli/progress.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "lib/base/marks.h"

namespace lockstep::cli {
namespace {

constexpr const char* kPending = "Pending";

}  // namespace

view::Health HealthOf(const view::ConfiguredDaemonSet& set) {
  const bool has_seen_annotations = set.status.rotated_for == set.Mark(marks::kRotate) &&
                                    set.status.restarted_for == set.Mark(marks::kRestart);
  if (set.IsObserved() && has_seen_annotations) return view::ReadHealth(set.conditions);
  return {.reason = kPending, .message = "The gateway has not reported on this spec yet"};
}

Json Summary(const view::ConfiguredDaemonSet& set) {
  const view::Health health = HealthOf(set);
  Json summary = {{"namespace", set.key.ns},
                  {"name", set.key.name},
                  {"healthy", health.state == view::Health::State::kReady},
                  {"reason", health.reason},
                  {"message", health.message},
                  {"problems", api::ToJson(set.status.problems)}};
  for (const char* count : kCounts) summary[count] = 0;
  summary.update(ToJson(set.status));
  if (set.spec.revoked_nodes.is_set) summary["revokedNodes"] = api::ToJson(set.spec.revoked_nodes);
  return summary;
}

std::string ProgressLine(const Json& summary, std::string_view name) {
  constexpr int64_t kWidth = 20;
  const int64_t desired = *IntAt(summary, "desired");
  const int64_t done = desired <= 0 ? kWidth : *IntAt(summary, "updated") * kWidth / desired;
  const bool counts_are_stale = StringAt(summary, "reason") == kPending;
  std::string bar(counts_are_stale ? 0 : std::clamp<int64_t>(done, 0, kWidth), '#');
  bar.resize(kWidth, '.');
  return absl::StrCat(absl::FormatTime("%H:%M:%S", absl::Now(), absl::LocalTimeZone()), "  ", name,
                      "  [", bar, "]  ", StringAt(summary, "reason"), ": ",
                      StringAt(summary, "message"));
}

}  // namespace lockstep::cli
