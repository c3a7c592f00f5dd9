// The times of the week at which a set's turns may start.
#pragma once

#include <set>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/civil_time.h"
#include "absl/time/time.h"
#include "lib/api/types.h"

namespace lockstep::nodes {

// A window follows the clocks of its time zone, so it is an hour shorter or longer on the night
// when they change.
class Windows {
 public:
  // INVALID_ARGUMENT names the field.
  static absl::StatusOr<Windows> Of(const api::List<api::configured_daemon_set::Window>& windows);

  // `now` itself while a window is open, and for a set that has none.
  absl::Time NextOpenTime(absl::Time now) const;

 private:
  struct Window {
    // The days on which it opens. Empty for every day.
    std::set<absl::Weekday> days;
    // Both count from the midnight before it opens.
    int from_minute = 0;
    int to_minute = 0;
    absl::TimeZone zone;
  };

  static absl::StatusOr<Window> Parse(const api::configured_daemon_set::Window& spec);

  std::vector<Window> windows_;
};

}  // namespace lockstep::nodes
