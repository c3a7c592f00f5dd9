// The status and Events of an AMQPUser.
#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "gateway/amqp/item.h"
#include "gateway/core/conditions.h"

namespace lockstep::gateway::identities {

// This username's entry in status.retiring, or null.
const Json& RetiringEntry(const Custom& user, std::string_view username);

// Writes what a pass has achieved. If the current credential is ready, this publishes it.
absl::Status ReportProgress(Runtime& runtime, const Item& item);

// Changes only the conditions.
absl::Status ReportHealth(Runtime& runtime, const Custom& user, const Health& health);

// For a user that is being deleted while these hold it.
Health HeldHealth(const Holders& holders);

// For a user whose deletion cannot go on because of `error`.
Health StuckHealth(const absl::Status& error);

}  // namespace lockstep::gateway::identities
