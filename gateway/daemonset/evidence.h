// A plan is made from caches, which may be behind. Deleting a pod or a version therefore takes one
// of these values, and only a live read can make them. All of it is thread-safe.
#pragma once

#include <map>
#include <mutex>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "gateway/daemonset/observe.h"
#include "lib/preview/children.h"

namespace lockstep::gateway::daemonset {

// The grounds for a plan that takes a node's pod away still hold. Each error is ABORTED if they do
// not.
class ConfirmedGrounds {
 public:
  // The Node is still `planned_with`, which is null for one that does not exist.
  static absl::StatusOr<ConfirmedGrounds> OfNode(const Observer& observer, const std::string& node,
                                                 const preview::Node* planned_with);
  // The set is being deleted, or still revokes the node.
  static absl::StatusOr<ConfirmedGrounds> OfSet(const Observer& observer,
                                                const view::ConfiguredDaemonSet& set,
                                                const std::string& node);
  // The pod has ended, so that nothing is lost with it.
  static absl::StatusOr<ConfirmedGrounds> OfEndedPod(const Observer& observer,
                                                     const view::Pod& pod);

 private:
  ConfirmedGrounds() = default;
};

// No pod uses this version, and nothing can start one that will.
class UnusedVersion {
 public:
  const preview::Version& version() const { return version_; }

 private:
  friend class ConfigUsers;
  explicit UnusedVersion(preview::Version version) : version_(std::move(version)) {}

  preview::Version version_;
};

// Who in a namespace uses each Secret and ConfigMap. The first question reads that for all but the
// set's own pods, and the rest of a batch shares the answer.
class ConfigUsers {
 public:
  // A user, such as "Deployment/api", or the proof that there is none.
  using Answer = std::variant<std::string, UnusedVersion>;

  ConfigUsers(const Observer& observer, kube::Key set)
      : observer_(observer), set_(std::move(set)) {}

  // One for each of a node's `versions`.
  absl::StatusOr<std::vector<Answer>> Check(const std::string& node,
                                            const std::vector<preview::Version>& versions);

 private:
  absl::Status Read();

  const Observer& observer_;
  const kube::Key set_;
  // The other two are written under it, and only read afterwards.
  std::once_flag read_;
  absl::Status status_;
  std::map<manifest::Reference, std::string> users_;
};

}  // namespace lockstep::gateway::daemonset
