#include "services/amqp/quiet.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/base/crypto.h"
#include "lib/rpc/convert.h"

namespace lockstep::amqp {

bool WaitsForConnections(const v1::Retirement& retirement) {
  return retirement.removal().mode() == v1::Removal::MODE_DELETE_IF_IDLE;
}

bool WaitsOnlyForConnections(const v1::Progress& progress, const v1::Retirement& retirement) {
  return std::ranges::any_of(progress.retiring(), [&](const v1::Progress::Retiring& entry) {
    return entry.username() == retirement.username() && entry.only_connected();
  });
}

void AwaitQuiet(const v1::Progress& progress, absl::Time now, v1::Retirement& retirement) {
  if (retirement.step() != v1::Retirement::STEP_REMOVE_UNLESS_HELD) return;
  // An outdated credential waits too, for consumers that read its name just before it was replaced.
  if (!WaitsForConnections(retirement) && !retirement.user_stays()) return;
  retirement.set_step(v1::Retirement::STEP_WAIT);
  if (retirement.has_connections_error() ||
      !std::ranges::all_of(retirement.connections(), &v1::Connection::unconfirmed)) {
    return;
  }
  // Other connections make another id, which starts the wait again.
  for (const v1::Connection& connection : retirement.connections()) {
    absl::StrAppend(retirement.mutable_id(), "/", ShortHash(connection.name()));
    retirement.mutable_removal()->add_stale_connections(connection.name());
  }
  const auto earlier = progress.idle_since().find(retirement.id());
  const absl::Time since =
      earlier == progress.idle_since().end() ? now : std::min(now, rpc::FromProto(earlier->second));
  *retirement.mutable_idle_since() = rpc::ToProto(since);
  if (now - since >= (retirement.connections().empty() ? kQuietPeriod : kStalePeriod)) {
    retirement.set_step(v1::Retirement::STEP_REMOVE_UNLESS_HELD);
  }
}

}  // namespace lockstep::amqp
