// The Secret in which a set keeps its naming key and its record. Thread-safe.
//
// For a set that drains, it has our finalizer. It then outlasts a foreground deletion with its
// owner reference, and loses that reference if the children are orphaned. Nothing else tells the
// two apart once the garbage collector has finished.
#pragma once

#include <memory>
#include <stop_token>

#include "absl/status/statusor.h"
#include "gateway/daemonset/observe.h"
#include "lib/preview/inputs.h"

namespace lockstep::gateway::daemonset {

// Makes the Secret if there is none, with `spare_key` as its naming key. That key also stands in
// while the Secret cannot be used. It must stay the same between calls, since a new key gives a new
// revision, for which every node is planned again.
absl::StatusOr<preview::Inputs> ReadInputs(
    const Observer& observer, const CachedSources& sources,
    const std::shared_ptr<const view::ConfiguredDaemonSet>& set, const Secret& spare_key);

absl::Status WriteState(const Observer& observer, const view::ConfiguredDaemonSet& set,
                        const preview::State& state);

// For a set that is about to go, or has gone: removes the Secret's finalizer. Unless they were
// orphaned, it first deletes the children that their Node would keep from the garbage collector.
absl::Status ReleaseState(const Observer& observer, const kube::Key& set, bool orphaning);

// Has the runtime watch each namespace with such a finalizer. The set may have gone while no
// gateway ran, and with it the last object that would draw attention to its namespace.
void WatchStateLeftBehind(Runtime& runtime, std::stop_token stop);

// The manifest of a Secret in which a set keeps something of its own. `data` is in base64.
Json OwnSecret(const view::ConfiguredDaemonSet& set, const kube::Key& key, Json data);

// The error for an object that has one of our names and is not ours.
absl::Status NameTaken(const kube::Resource& resource, const kube::Key& key);

}  // namespace lockstep::gateway::daemonset
