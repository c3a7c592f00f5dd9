// What a ConfiguredDaemonSet is rendered from: its spec, the data of its valuesFrom, and its state.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "lib/base/secret.h"
#include "lib/view/resources.h"
#include "lockstep/nodes/v1/fleet.pb.h"
#include "lockstep/nodes/v1/placement.pb.h"

namespace lockstep::preview {

// What a set keeps in its state Secret. Losing it renames and restarts nothing.
struct State {
  static kube::Key KeyFor(const kube::Key& set) { return {set.ns, set.name + "-lockstep-state"}; }
  static absl::StatusOr<State> FromData(const StringMap& data);
  // The Secret's `data`.
  Json ToData() const;

  // Keeps the names of versions, and the revision, from revealing content.
  Secret naming_key;
  nodes::v1::FleetRecord record;
};

// A source in valuesFrom that has broker credentials in it.
struct HeldSource {
  // As in the annotation lockstep.dev/holds.
  StringMap holds;
  std::shared_ptr<const StringMap> data;
};

// Whether `text` has the password of a credential Secret in it, by itself or in a URL.
bool HasCredential(std::string_view text, const StringMap& credential);

// All that a set's plans depend on, beside its nodes and children.
struct Inputs {
  using Reader = absl::FunctionRef<absl::StatusOr<std::shared_ptr<const StringMap>>(
      const kube::Resource&, const kube::Key&)>;

  // Reads the set's valuesFrom with `read`.
  Inputs(std::shared_ptr<const view::ConfiguredDaemonSet> set, State state, Reader read);

  nodes::v1::SetState SetStateAt(absl::Time now) const;
  // The broker users that the set's sources have now.
  StringMap SourceHolds() const;
  // While this stays the same, a node needs a new plan only when it or its children change.
  std::string Fingerprint() const;
  // How many nodes fit one call without passing any limit on its size.
  size_t BatchSize() const;

  std::shared_ptr<const view::ConfiguredDaemonSet> set;
  State state;
  std::vector<nodes::v1::ValueSource> sources;
  std::vector<HeldSource> held_sources;
  // Why a source could not be read. Nothing is rendered then, but revocations still go ahead, and
  // lost pods still return.
  absl::Status source_error;
  std::string revision;
  bool namespace_terminating = false;
};

}  // namespace lockstep::preview
