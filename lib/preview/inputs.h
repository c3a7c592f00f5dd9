// What a ConfiguredDaemonSet is rendered from: its spec, its sources, and its state.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "lib/base/secret.h"
#include "lib/preview/sources.h"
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
  // Why the Secret cannot be used. The key is then a stand-in and the record is empty, so neither
  // may be stored.
  absl::Status error;
};

// Whether `text` has the password of a credential Secret in it, by itself or in a URL.
bool HasCredential(std::string_view text, const StringMap& credential);

// An entry of valuesFrom as the nodes service takes it. A value that is not UTF-8 is left out
// rather than mangled, so a template that uses it fails.
nodes::v1::ValueSource ValueSourceOf(const api::configured_daemon_set::ValuesFrom& entry,
                                     const StringMap& data);

// The object that an entry of valuesFrom names, perhaps by a template.
manifest::Reference ReferenceOf(const api::configured_daemon_set::ValuesFrom& entry);

// The part of a spec that makes a revision. The rest steers a rollout, and changes no node's pod.
Json RevisedPart(const view::ConfiguredDaemonSet& set);

// An entry of amqpUsers that names an existing AMQPUser.
struct SharedUser {
  std::shared_ptr<const view::AmqpUser> object;
  std::shared_ptr<const StringMap> credential;
};

// All that a set's plans depend on, beside its nodes and children. ReadInputs() makes it.
struct Inputs {
  nodes::v1::SetState SetStateAt(absl::Time now) const;
  // The broker users that the set's sources and shared users have now.
  StringMap SourceHolds() const;
  // Keyed, so that it reveals nothing of `content`.
  std::string DigestOf(const Json& content) const;
  // While this stays the same, a node needs a new plan only when it, its children or its own
  // sources change.
  std::string Fingerprint() const;
  // How many nodes fit one call without passing any limit on its size.
  size_t BatchSize() const;

  std::shared_ptr<const view::ConfiguredDaemonSet> set;
  State state;
  // For the names that are templates. It must outlive this.
  const Sources* reader = nullptr;
  // The entries of valuesFrom that all nodes share.
  std::vector<nodes::v1::ValueSource> sources;
  // By their `as`.
  std::map<std::string, SharedUser> shared_users;
  // Those of both that have broker credentials in them.
  std::vector<Source> held_sources;
  // A digest of each of both, by a name such as "Secret/db" or "AMQPUser/api".
  StringMap source_digests;
  // Why a source or the state could not be read. Nothing is rendered then, but revocations still go
  // ahead, and lost pods still return.
  absl::Status source_error;
  std::string revision;
  std::vector<nodes::v1::Rival> rivals;
  bool namespace_terminating = false;
  // The set is being deleted, and a live read has shown that its children were not orphaned. Those
  // that a foreground deletion has left to their Node are then still its own.
  bool keeps_children = false;
};

}  // namespace lockstep::preview
