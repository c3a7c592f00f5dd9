#include "services/nodes/windows.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"
#include "re2/re2.h"

namespace lockstep::nodes {
namespace {

constexpr int kMinutesInADay = 24 * 60;
// In the order of absl::Weekday.
constexpr auto kDays =
    std::to_array<std::string_view>({"Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"});

absl::StatusOr<int> MinuteOf(const std::string& text, std::string_view field) {
  static const LazyRE2 clock = {R"((\d?\d):([0-5]\d))"};
  int hour = 0;
  int minute = 0;
  if (RE2::FullMatch(text, *clock, &hour, &minute) && hour * 60 + minute <= kMinutesInADay) {
    return hour * 60 + minute;
  }
  return absl::InvalidArgumentError(absl::StrCat(field, " must be a time such as \"22:00\""));
}

absl::StatusOr<absl::TimeZone> ZoneOf(const std::string& name) {
  // The name becomes a path in the database's folder, and must not lead out of it.
  static const LazyRE2 zone_name = {R"([A-Z][\w+-]*(/[\w+-]+)*)"};
  absl::TimeZone zone = absl::UTCTimeZone();
  if (name.empty() || (RE2::FullMatch(name, *zone_name) && absl::LoadTimeZone(name, &zone))) {
    return zone;
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "timeZone \"", name, "\" is not in the time zone database, which has names such as ",
      "Europe/Berlin"));
}

}  // namespace

absl::StatusOr<Windows> Windows::Of(const api::List<api::configured_daemon_set::Window>& windows) {
  Windows result;
  for (int i = 0; const auto& window : windows) {
    const std::string field = absl::StrCat("windows[", i++, "]");
    ASSIGN_OR_RETURN(result.windows_.emplace_back(), Parse(window), WithContext(_, field));
  }
  return result;
}

absl::StatusOr<Windows::Window> Windows::Parse(const api::configured_daemon_set::Window& spec) {
  Window window;
  for (const std::string& day : spec.days) {
    const auto* const found = std::ranges::find(kDays, day);
    if (found == kDays.end()) return absl::InvalidArgumentError("days must be from Mon to Sun");
    window.days.insert(static_cast<absl::Weekday>(found - kDays.begin()));
  }
  ASSIGN_OR_RETURN(window.from_minute, MinuteOf(spec.from, "from"));
  ASSIGN_OR_RETURN(window.to_minute, MinuteOf(spec.to, "to"));
  if (window.to_minute <= window.from_minute) window.to_minute += kMinutesInADay;
  ASSIGN_OR_RETURN(window.zone, ZoneOf(spec.time_zone));
  return window;
}

absl::Time Windows::NextOpenTime(absl::Time now) const {
  absl::Time next = windows_.empty() ? now : absl::InfiniteFuture();
  for (const Window& window : windows_) {
    const absl::CivilDay today = absl::ToCivilDay(now, window.zone);
    // Yesterday's may still be open, and a change of the clocks may swallow next week's.
    for (absl::CivilDay day = today - 1; day <= today + 14; ++day) {
      if (!window.days.empty() && !window.days.contains(absl::GetWeekday(day))) continue;
      const absl::CivilMinute midnight = day;
      const absl::Time opens = absl::FromCivil(midnight + window.from_minute, window.zone);
      const absl::Time closes = absl::FromCivil(midnight + window.to_minute, window.zone);
      if (std::max(opens, now) < closes) next = std::min(next, std::max(opens, now));
    }
  }
  return next;
}

}  // namespace lockstep::nodes
