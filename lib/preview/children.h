// What a ConfiguredDaemonSet has on one node, and how those objects are named and marked.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/json.h"
#include "lib/preview/saved_pod.h"
#include "lib/view/resources.h"
#include "lockstep/nodes/v1/instance.pb.h"

namespace lockstep::preview {

// Annotations on the pod: a hash of its manifest, and the set's revision when it was made.
inline constexpr const char* kPodHash = "lockstep.dev/pod-hash";
inline constexpr const char* kRevision = "lockstep.dev/revision";
// On the pod: the set's restart annotation when it was made.
inline constexpr const char* kSetRestart = "lockstep.dev/set-restart";
// A label on the pod, once its node is drained. The set's PodDisruptionBudget leaves such pods out.
inline constexpr const char* kDrained = "lockstep.dev/drained";
// On a child AMQPUser of amqpUsers: its `as`.
inline constexpr const char* kAlias = "lockstep.dev/as";
// On a child AMQPUser: the set's rotate annotation that it has answered.
inline constexpr const char* kSetRotate = "lockstep.dev/set-rotate";
// On a child AMQPUser or ManifestSet: when the set last made or changed it.
inline constexpr const char* kUpdatedAt = "lockstep.dev/updated-at";
// On the drain Job: what it drains for.
inline constexpr const char* kDrainPurpose = "lockstep.dev/drain";

struct Job : view::Marked {
  explicit Job(const Json& manifest);
  nodes::v1::DrainState::Outcome outcome = nodes::v1::DrainState::OUTCOME_RUNNING;
};

// kSecrets or kConfigMaps.
inline const kube::Resource& ConfigResource(std::string_view kind) {
  return kind == kube::kConfigMaps.kind ? kube::kConfigMaps : kube::kSecrets;
}

struct Version {
  // How a pod refers to it, and how the pod template does.
  manifest::Reference Reference() const;
  manifest::Reference PlainReference() const;

  const kube::Resource* resource;
  std::shared_ptr<const view::Config> config;
  // A pod that has not ended refers to it, or the saved pod does.
  bool in_use = false;
};

struct User {
  std::shared_ptr<const view::AmqpUser> object;
  // The data of the Secret that it has published. Empty if there is none.
  PackedMap credential;
};

// Each pointer is null if there is no such child.
struct Children {
  std::vector<const view::Marked*> All() const;
  // The names of the Secrets that the users have published, joined by commas.
  std::string PublishedSecrets() const;

  std::string node;
  std::shared_ptr<const view::Pod> pod;
  // By their `as`, which is empty for amqpUser.
  std::map<std::string, User> users;
  // It makes the node's nodeResources.
  std::shared_ptr<const view::ManifestSet> resources;
  std::shared_ptr<const Job> drain;
  std::vector<Version> configs;
  // They are no children, but stand where the pod would. See IsForeign().
  std::vector<std::shared_ptr<const view::Pod>> foreign_pods;
  // The last pod that the node ran.
  std::optional<SavedPod> saved;
  // No pod runs, and the configs and credentials of `saved` still exist.
  bool restorable = false;
};

// The key of a node's pod, first AMQPUser, ManifestSet and drain Job, or with an `alias` that of a
// further user. It does not depend on the revision, so the API server itself refuses a second pod
// for a node. It is stored in clusters and must never change.
kube::Key ChildKey(const kube::Key& set, const std::string& node, const std::string& alias = "");

// Gives `manifest` its type, ChildKey(), and the marks that never change.
void MarkAsChild(Json& manifest, const kube::Resource& resource, const kube::Key& set,
                 const std::string& node, const std::string& alias = "");

// In a foreground deletion, the garbage collector deletes at once every child that has no other
// owner. The children of a set that drains therefore have their Node as a second one.
inline bool WantsNodeAsOwner(const view::ConfiguredDaemonSet& set, const std::string& node_uid) {
  return set.spec.drain.has_value() && !node_uid.empty();
}

// A merge patch with the owners, and the marks that a restore changes: the UIDs of the set and the
// Node.
Json Parentage(const view::ConfiguredDaemonSet& set, const std::string& node,
               const std::string& node_uid);

// Admission may edit what we create, but without our annotations and owner reference we would not
// know it for ours, and would replace it for ever. The reason of the error is AdmissionEdited.
absl::Status CheckMarksKept(const Json& sent, const view::Marked& stored);

}  // namespace lockstep::preview
