// The typed view that Lockstep keeps of each kind of object, and the index terms by which a cache
// finds them. The gateway caches these, and the CLI builds them from live reads.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "lib/base/json.h"
#include "lib/base/packed_map.h"
#include "lib/kube/object.h"
#include "lib/manifest/references.h"

namespace lockstep::view {

// The value of the owner annotation.
std::string OwnerMark(const kube::Resource& resource, std::string_view name);

// Finds the children of an owner.
std::string OwnedBy(const kube::Resource& resource, const kube::Key& owner);
// Finds the children of an owner that are for one node.
std::string OwnedByOnNode(const kube::Resource& resource, const kube::Key& owner,
                          std::string_view node);
// Finds the objects that refer to this Secret, ConfigMap or AMQPServer.
std::string RefersTo(const kube::Resource& resource, const kube::Key& target);
std::string RefersTo(const manifest::Reference& reference, std::string_view ns);
// Finds the objects whose holds annotation names this AMQPUser.
std::string Holds(const kube::Key& amqp_user);
// Finds the AMQPUsers whose status has this username, on any server.
std::string Publishes(std::string_view username);

// Finds the Secrets of a namespace whose backup-of annotation has this value.
std::string BackupsOf(std::string_view ns, std::string_view object);

// Finds the pods of a namespace that are on this node, or pinned to it.
std::string OnNode(std::string_view ns, std::string_view node);

// The annotation by which the cluster autoscaler takes a pod for a DaemonSet's. Such a pod neither
// asks for a new node nor keeps an empty one.
inline constexpr const char* kDaemonSetPod = "cluster-autoscaler.kubernetes.io/daemonset-pod";

// An object that may be ours.
struct Marked : kube::Object {
  explicit Marked(const Json& manifest);
  std::vector<std::string> IndexTerms() const override;

  // The value of one of our annotations. Empty if absent.
  std::string_view Mark(std::string_view annotation) const { return marks.Get(annotation); }
  // Its owner, if that is of this kind.
  std::optional<kube::Key> Owner(const kube::Resource& resource) const;
  // From the name of each AMQPUser to the username that is held.
  StringMap Held() const;

  // The annotations under lockstep.dev/.
  PackedMap marks;
  // The UID in its controlling owner reference.
  std::string controller_uid;
  // One of its other owners is a Node.
  bool owned_by_node = false;
  // It has our finalizer.
  bool has_finalizer = false;
};

struct Pod : Marked {
  static constexpr auto kUnread =
      std::to_array<std::string_view>({"metadata.managedFields", "spec.tolerations"});

  explicit Pod(const Json& manifest);
  std::vector<std::string> IndexTerms() const override;

  // Empty until it is scheduled.
  std::string node_name;
  // That node, or else the one to which it is pinned as a DaemonSet's pods are.
  std::string destination;
  PackedMap labels;
  // Its controlling owner, as "Kind/name". Empty if it has none.
  std::string controller;
  // It has the annotation kDaemonSetPod.
  bool known_to_autoscaler = false;
  // Its containers have ended for good.
  bool finished = false;
  std::optional<absl::Time> ready_since;
  // Why it is not ready, if that is more than still starting: "CrashLoopBackOff", say.
  std::string trouble;
  // The scheduler's or the kubelet's words for why it has not started, if they gave any.
  std::string pending_reason;
  // When its Ready condition last changed, if that is not true.
  std::optional<absl::Time> unready_since;
  std::vector<manifest::Reference> references;
};

// A Secret or ConfigMap.
struct Config : Marked {
  explicit Config(const Json& manifest);

  // manifest::ContentDigest(), for objects that have an owner.
  std::string digest;
  // The decoded data, if it is an AMQPUser's.
  PackedMap credential;
  // The decoded data, once someone has asked for it. See ReadData().
  mutable std::atomic<std::shared_ptr<const StringMap>> data;
};

std::shared_ptr<const StringMap> DecodeData(const Json& secret_or_config_map);
// A Secret's `data`.
Json EncodeData(const StringMap& data);

}  // namespace lockstep::view
