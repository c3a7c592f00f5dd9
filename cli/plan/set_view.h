// All that one ConfiguredDaemonSet is rendered from: the cluster, with an input laid over it.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "cli/plan/overlay.h"
#include "cli/snapshot.h"
#include "lib/preview/successor.h"

namespace lockstep::cli {

// What a plan reads of a Node.
struct NodeInfo {
  explicit NodeInfo(const Json& manifest);

  nodes::NodePtr node;
  PackedMap allocatable;
};
using NodeInfos = std::map<std::string, NodeInfo>;

NodeInfos WithNodesOf(const Overlay& overlay, NodeInfos infos);

struct Credential {
  std::string secret_name;
  // A password that is yet to be generated is a placeholder.
  StringMap data;
};

// A plan compares two of these, of which the first has an empty overlay. Its const members are
// thread-safe.
class SetView final : public preview::Sources {
 public:
  enum class Reach {
    kCluster,
    // It makes no request. Servers and shared users that the input lacks are placeholders.
    kOffline
  };

  // Reads the set's inputs. What fails in that is their `source_error`. The first three arguments
  // must outlive it.
  SetView(const Snapshot& snapshot, const Overlay& overlay, const NodeInfos& nodes,
          std::shared_ptr<const view::ConfiguredDaemonSet> set, const preview::State& state,
          Reach reach = Reach::kCluster);

  const preview::Inputs& inputs() const { return inputs_; }
  // The same through `reader`, which wraps this.
  preview::Inputs ReadInputs(const preview::Sources& reader, const preview::State& state) const;

  // Whether the input changes the user or anything that its credential is made from.
  absl::StatusOr<bool> Touches(const view::AmqpUser& user) const;
  // The credential that the amqp service would have `user` publish, or why it would refuse. `live`
  // is null for a new user. `rotate` asks for a rotation, whatever its annotation says.
  absl::StatusOr<Credential> CredentialOf(const view::AmqpUser& user, const view::AmqpUser* live,
                                          bool rotate) const;

  // From now on, the sources that are among this node's nodeResources exist, and those that one of
  // them names are expected.
  void MakeResources(const preview::Successor& successor) const;
  // Whether some controller is expected to make this object, with content that is not known yet.
  bool IsExpected(const kube::Key& key) const;

  const Snapshot& snapshot() const { return snapshot_; }
  const Overlay& overlay() const { return overlay_; }
  // Null if there is no such node.
  const NodeInfo* FindNode(const std::string& node) const;
  const preview::Deciders& deciders() const { return deciders_; }

  absl::StatusOr<preview::Source> Read(const std::string& node, const kube::Resource& resource,
                                       const kube::Key& key) const override;
  absl::StatusOr<bool> Exists(const std::string& node, const kube::Resource& resource,
                              const kube::Key& key) const override;
  absl::StatusOr<bool> IsNamespaced(const std::string& api_version,
                                    const std::string& kind) const override;

 private:
  // As Snapshot::Find().
  absl::StatusOr<const Json*> Find(const kube::Resource& resource, const kube::Key& key) const;
  absl::StatusOr<std::shared_ptr<const view::AmqpServer>> ServerOf(
      const view::AmqpUser& user) const;
  absl::StatusOr<std::string> ReadKey(const kube::Key& secret, const std::string& key) const;
  // The AMQPUser that has this name on the user's server, or that has asked for it first.
  std::string RivalFor(const view::AmqpUser& user, const std::string& username) const;
  // Works out the credentials that the set reads of AMQPUsers other than its own.
  absl::Status PredictSharedUsers();
  absl::Status PredictSharedUser(const kube::Key& key);

  const Snapshot& snapshot_;
  const Overlay& overlay_;
  const NodeInfos& nodes_;
  const std::shared_ptr<const view::ConfiguredDaemonSet> set_;
  const bool offline_;
  const preview::Deciders deciders_;
  // Only a reference to it can go into Caches, but nothing writes through that.
  mutable kube::Cache<view::AmqpUser> shared_users_{snapshot_.client(), kube::kAmqpUsers};
  preview::Inputs inputs_;

  mutable absl::Mutex mu_;
  // The sources that the input, AMQPUsers and nodeResources will make, by kind and key.
  mutable std::map<std::pair<std::string, kube::Key>, preview::Source> sources_
      ABSL_GUARDED_BY(mu_);
  mutable std::set<std::string> expected_ ABSL_GUARDED_BY(mu_);
  // Those of them that Certificates make. Their keys are known, so placeholders can stand in.
  mutable std::set<std::string> certificates_ ABSL_GUARDED_BY(mu_);
  mutable std::map<kube::Key, std::shared_ptr<const view::AmqpServer>> servers_
      ABSL_GUARDED_BY(mu_);
  // By server and username.
  mutable std::map<std::pair<kube::Key, std::string>, std::string> claims_ ABSL_GUARDED_BY(mu_);
};

}  // namespace lockstep::cli
