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

Summary Summary::Of(const view::ConfiguredDaemonSet& set) {
  const view::Health health = HealthOf(set);
  view::ConfiguredDaemonSet::Status status = set.status;
  status.problems.is_set = true;
  for (std::optional<int64_t>* count : {&status.desired, &status.updated, &status.ready,
                                        &status.available, &status.skipped, &status.leaving}) {
    *count = count->value_or(0);
  }
  return {.key = set.key,
          .healthy = health.state == view::Health::State::kReady,
          .reason = health.reason,
          .message = health.message,
          .status = std::move(status),
          .revoked_nodes = set.spec.revoked_nodes};
}

Json Summary::ToJson() const {
  Json json = {{"namespace", key.ns},
               {"name", key.name},
               {"healthy", healthy},
               {"reason", reason},
               {"message", message}};
  json.update(api::configured_daemon_set::ToJson(status));
  if (revoked_nodes.is_set) json["revokedNodes"] = api::ToJson(revoked_nodes);
  return json;
}

std::string Summary::ProgressLine(std::string_view name) const {
  constexpr int64_t kWidth = 20;
  const int64_t desired = status.desired.value_or(0);
  const int64_t done = desired <= 0 ? kWidth : status.updated.value_or(0) * kWidth / desired;
  const bool counts_are_stale = reason == kPending;
  std::string bar(counts_are_stale ? 0 : std::clamp<int64_t>(done, 0, kWidth), '#');
  bar.resize(kWidth, '.');
  return absl::StrCat(absl::FormatTime("%H:%M:%S", absl::Now(), absl::LocalTimeZone()), "  ", name,
                      "  [", bar, "]  ", reason, ": ", message);
}

}  // namespace lockstep::cli
