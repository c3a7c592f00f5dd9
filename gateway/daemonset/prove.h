#pragma once

#include "absl/status/status.h"
#include "gateway/daemonset/execute.h"

namespace lockstep::gateway::daemonset {

// Finds out all that can be known about a node's new pod while the old one still runs: the API
// server admits it in a dry run, and the nodes service compares it with live reads of what it
// needs. The error says why the old pod has to stay. Thread-safe.
absl::Status ProvePod(const Batch& batch, const preview::Assessment& node);

}  // namespace lockstep::gateway::daemonset
