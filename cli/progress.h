// How far a ConfiguredDaemonSet has come, as `status` and `rollout status` show it.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "lib/view/conditions.h"
#include "lib/view/resources.h"

namespace lockstep::cli {

inline constexpr std::array kCounts = {"desired",   "updated", "ready",
                                       "available", "skipped", "leaving"};

// Progressing, with the reason Pending, until the gateway has reported on the last edit.
view::Health HealthOf(const view::ConfiguredDaemonSet& set);

// One entry of `status -o json`, without its nodes.
Json Summary(const view::ConfiguredDaemonSet& set);

// The time, `name`, a bar and the status, on one line.
std::string ProgressLine(const Json& summary, std::string_view name);

}  // namespace lockstep::cli
