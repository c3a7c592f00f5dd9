// What the ConfiguredDaemonSet suites share.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "lib/kube/cache.h"
#include "lib/view/objects.h"
#include "tests/e2e/harness/fixture.h"

namespace lockstep::e2e {

inline constexpr const char* kSetKind = "ConfiguredDaemonSet";
inline constexpr const char* kSet = "agent";
inline constexpr const char* kChildren = "lockstep.dev/set=agent";

using NodeNames = std::set<std::string>;

class DaemonSetTest : public E2eTest {
 protected:
  // Applies the set "agent": a pod, a user "u-NODE" and a Secret "conf" on each compute node, on
  // the server "rabbit". `changes` is merged into its spec, as YAML.
  Json ApplySet(std::string_view changes = "{}");
  // Adds the server and `count` compute nodes, applies the set, and waits until it is Ready.
  void Start(int count, std::string_view changes = "{}");
  // Merges YAML into the live spec.
  void Change(std::string_view changes);
  void SetImage(std::string_view image);
  // Returns once the new gateway has planned for the set, which must want at least one node.
  void RestartGateway(const Args& flags = {});

  Json AwaitSet() { return AwaitReady(kSetKind, kSet); }
  std::string AwaitSetReason(std::string_view reason) {
    return AwaitReason(kSetKind, kSet, reason);
  }
  Json SetStatus() { return Get(kSetKind, kSet)["status"]; }
  // From node to reason.
  StringMap Problems();

  // From node to its pod's UID.
  StringMap PodUids();
  // The nodes of `before` whose pod is another now, or gone.
  NodeNames Restarted(const StringMap& before);
  // The nodes that have a child of this kind.
  NodeNames NodesWith(std::string_view kind);
  Json ChildOn(std::string_view kind, const std::string& node);
  // The name and the text of the config that the node's pod mounts.
  std::string ConfigName(const std::string& node);
  std::string ConfigText(const std::string& node);
  // Waits until the pod of each of `nodes` is Ready and has `text` in its config.
  void AwaitConfig(const NodeNames& nodes, std::string_view text);

  // Deletes the node's pod, and returns the one that takes its place.
  Json LosePod(const std::string& node);

  // Lets the node's drain Job succeed, if its image is "sandbox-hang".
  void FinishDrain(const std::string& node);
  // Waits until the set has no child for the node.
  void AwaitNothingOn(const std::string& node);
  // Waits until the set's status has this problem for the node.
  void AwaitProblem(const std::string& node, std::string_view reason);
  // The messages of the set's Events with this reason, oldest first.
  std::vector<std::string> Events(std::string_view reason);

  // A change that adds a drain Job with `image`, and `more` fields of the drain.
  static std::string Drain(std::string_view image, std::string_view more = "");
};

// Follows every change to the pods of a namespace, and keeps the worst that it has seen. It covers
// the nodes that have a Ready pod when it is made, whoever made that pod. A Job's do not count.
class AvailabilityWatch {
 public:
  AvailabilityWatch(const std::string& kubeconfig, const std::string& ns, StringMap domains = {});
  ~AvailabilityWatch() { pods_->Stop(); }

  int MostUnavailable();
  int MostUnavailableInADomain();
  // The nodes that have had two pods at once.
  NodeNames Doubled();

 private:
  void Note(const view::Pod& pod, bool exists);

  const StringMap domains_;
  absl::Mutex mu_;
  std::map<std::string, bool> available_ ABSL_GUARDED_BY(mu_);
  // From node to UIDs.
  std::map<std::string, std::set<std::string>> present_ ABSL_GUARDED_BY(mu_);
  NodeNames doubled_ ABSL_GUARDED_BY(mu_);
  int most_ ABSL_GUARDED_BY(mu_) = 0;
  int most_in_a_domain_ ABSL_GUARDED_BY(mu_) = 0;
  std::unique_ptr<kube::Cache<view::Pod>> pods_;
};

}  // namespace lockstep::e2e
