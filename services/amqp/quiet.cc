#include "services/amqp/quiet.h"

#include <algorithm>
#include <functional>

#include "absl/strings/str_cat.h"
#include "lib/base/crypto.h"
#include "lib/rpc/convert.h"

namespace lockstep::amqp {
namespace {

bool WasOnlyConnected(const v1::Progress& progress, const v1::Retirement& retirement) {
  return std::ranges::any_of(progress.retiring(), [&](const v1::Progress::Retiring& entry) {
    return entry.username() == retirement.username() && entry.only_connected();
  });
}

// A sample counts once the node of every connection has taken a new one.
v1::Sampling CountSamples(const v1::Progress& progress, const v1::Retirement& retirement) {
  v1::Sampling latest;
  for (const v1::Connection& connection : retirement.connections()) {
    latest.add_uptimes_ms(connection.sampled_uptime_ms());
  }
  const auto found = progress.sampling().find(retirement.id());
  if (found == progress.sampling().end()) return latest;
  const v1::Sampling& earlier = found->second;
  const bool none_restarted =
      std::ranges::equal(latest.uptimes_ms(), earlier.uptimes_ms(), std::greater_equal());
  if (!none_restarted) return latest;
  const bool all_sampled =
      std::ranges::equal(latest.uptimes_ms(), earlier.uptimes_ms(), std::greater());
  if (!all_sampled) return earlier;
  latest.set_count(std::min(earlier.count(), kStaleSamples) + 1);
  return latest;
}

}  // namespace

bool WaitsForConnections(const v1::Removal& removal) {
  return removal.mode() == v1::Removal::MODE_DELETE_IF_IDLE ||
         removal.mode() == v1::Removal::MODE_LEAVE_VHOST_IF_IDLE;
}

bool WouldCutOff(const v1::Removal& removal, const v1::Connection& connection) {
  if (removal.mode() != v1::Removal::MODE_LEAVE_VHOST_IF_IDLE) return true;
  return connection.vhost().empty() || connection.vhost() == removal.vhost();
}

bool WaitsOnlyForConnections(const v1::Progress& progress, const v1::Retirement& retirement) {
  // Progress says nothing of what holds the vhost of a user that stays.
  return retirement.user_stays() || WasOnlyConnected(progress, retirement);
}

void NoteClients(const v1::Progress& progress, const v1::Plan& plan, v1::Retirement& retirement) {
  const bool is_connected = !retirement.connections().empty();
  const bool broker_was_away = retirement.has_connections_error() || plan.has_ensure();
  retirement.set_restore_at_once(retirement.has_restore() && is_connected);
  retirement.set_awaits_clients(!is_connected && broker_was_away &&
                                WasOnlyConnected(progress, retirement));
}

void AwaitQuiet(const v1::Progress& progress, absl::Time now, v1::Retirement& retirement,
                absl::Time unreachable_at) {
  if (retirement.step() != v1::Retirement::STEP_REMOVE_UNLESS_HELD) return;
  // An outdated credential waits too, for consumers that read its name just before it was replaced.
  if (!WaitsForConnections(retirement.removal()) && !retirement.user_stays()) return;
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

  bool is_idle = now - since >= kQuietPeriod;
  if (!retirement.connections().empty()) {
    *retirement.mutable_sampling() = CountSamples(progress, retirement);
    is_idle = now - since >= kStalePeriod && retirement.sampling().count() >= kStaleSamples;
  }
  const bool clients_may_return =
      now - unreachable_at < kReconnectPeriod && WasOnlyConnected(progress, retirement);
  if (is_idle && !clients_may_return) retirement.set_step(v1::Retirement::STEP_REMOVE_UNLESS_HELD);
}

}  // namespace lockstep::amqp
