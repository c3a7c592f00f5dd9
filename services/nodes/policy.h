// How a set wants to be rolled out and removed, with every default resolved.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "lib/api/types.h"
#include "lib/base/json.h"
#include "lockstep/nodes/v1/instance.pb.h"
#include "services/nodes/windows.h"

namespace lockstep::nodes {

namespace set_api = api::configured_daemon_set;

inline constexpr const char* kInvalidSpec = "InvalidSpec";

// A count, or a percentage of some total.
struct Amount {
  int RoundedUp(int total) const { return percent ? (value * total + 99) / 100 : value; }
  int RoundedDown(int total) const { return percent ? value * total / 100 : value; }

  int value = 0;
  bool percent = false;
};

struct Policy {
  // A setting that is malformed keeps its default, and is named in `error`.
  static Policy Of(const set_api::Spec& spec);
  static Policy Of(const v1::SetState& set);

  // How many removals an hour need no approval.
  int RemovalLimit(int fleet) const;

  // INVALID_ARGUMENT, with the reason kInvalidSpec.
  absl::Status error;

  bool on_delete = false;
  bool paused = false;
  Amount max_unavailable{1};
  std::optional<Amount> max_unavailable_per_domain;
  absl::Duration min_ready;
  int canaries = 0;
  absl::Duration soak;
  Windows windows;

  bool drain_before_update = false;
  bool drain_before_removal = false;
  bool drain_before_eviction = false;
  // The spec does not list the occasions for a drain.
  bool drains_by_default = false;
  absl::Duration drain_timeout = absl::Hours(1);
  Json drain_job_template;
  std::optional<Amount> removal_limit;

  // By each user's `as`, which is empty for amqpUser. One that is absent is not rotated by age.
  std::map<std::string, absl::Duration> rotate_every;
};

}  // namespace lockstep::nodes
