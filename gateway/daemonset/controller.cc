#include "gateway/daemonset/controller.h"

#include <tuple>

#include "gateway/daemonset/status.h"
#include "lib/base/marks.h"
#include "lockstep/naming/v1/naming.grpc.pb.h"
#include "lockstep/nodes/v1/inventory.grpc.pb.h"

namespace lockstep::gateway::daemonset {
namespace {

constexpr int kWorkers = 4;

template <typename Client, typename Method>
auto Calling(std::shared_ptr<Client> client, Method method) {
  return [client = std::move(client), method](const auto& request) {
    return client->Call(method, request);
  };
}

// Most of a pod's updates, such as its being scheduled, change no plan.
auto Relevant(const Pod& pod) {
  return std::tie(pod.deleting, pod.finished, pod.ready_since, pod.trouble, pod.pending_reason,
                  pod.marks, pod.controller_uid);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Controller>> Controller::Make(Runtime& runtime, rpc::Target naming,
                                                             rpc::Target nodes) {
  using Naming = naming::v1::Naming;
  using Inventory = nodes::v1::Inventory;
  ASSIGN_OR_RETURN(auto naming_client, rpc::Client<Naming>::Make(std::move(naming)));
  ASSIGN_OR_RETURN(auto nodes_client, rpc::Client<Inventory>::Make(nodes));
  const auto to_naming = std::make_shared<rpc::Client<Naming>>(std::move(naming_client));
  const auto to_nodes = std::make_shared<rpc::Client<Inventory>>(std::move(nodes_client));
  Deciders deciders{.place_nodes = Calling(to_nodes, &Inventory::Stub::PlaceNodes),
                    .plan_nodes = Calling(to_nodes, &Inventory::Stub::PlanNodes),
                    .check_pod = Calling(to_nodes, &Inventory::Stub::CheckPod),
                    .plan_fleet = Calling(to_nodes, &Inventory::Stub::PlanFleet),
                    .render = Calling(to_naming, &Naming::Stub::Render),
                    .name_versions = Calling(to_naming, &Naming::Stub::NameVersions),
                    .collect_versions = Calling(to_naming, &Naming::Stub::CollectVersions)};
  return std::unique_ptr<Controller>(
      new Controller(runtime, std::move(deciders), std::move(nodes)));
}

Controller::Controller(Runtime& runtime, Deciders deciders, rpc::Target nodes)
    : world_(runtime),
      deciders_(std::move(deciders)),
      feed_(world_.nodes, std::move(nodes)),
      queue_(runtime.Control("configureddaemonset", kWorkers,
                             [this](const kube::Key& key) { return Reconcile(key); })) {
  runtime.Background([this](std::stop_token stop) { feed_.Run(stop); });
  world_.sets.OnChange([this](const Custom* before, const Custom* after) {
    if (NeedsReconcile(before, after)) queue_.Add((after == nullptr ? before : after)->key);
  });
  world_.nodes.OnChange([this](const Node* before, const Node* after) {
    if (!SameNode(before, after)) OnNode((after == nullptr ? before : after)->key.name);
  });
  WatchChildren();
}

void Controller::WatchChildren() {
  Runtime& runtime = world_.runtime;
  runtime.pods().OnChange([this](const Pod* before, const Pod* after) {
    if (before != nullptr && after != nullptr && Relevant(*before) == Relevant(*after)) return;
    if (before != nullptr) OnChild(*before);
    if (after != nullptr) OnChild(*after);
  });
  runtime.amqp_users().OnTouch([this](const Custom& user) { OnChild(user); });
  world_.jobs.OnTouch([this](const Job& job) { OnChild(job); });
  for (const kube::Resource* resource : {&kube::kSecrets, &kube::kConfigMaps}) {
    world_.CacheOf(*resource).OnTouch(
        [this, resource](const Config& config) { OnConfig(*resource, config); });
  }
}

void Controller::OnNode(const std::string& node) {
  feed_.Changed(node);
  const absl::MutexLock lock(mu_);
  for (const auto& [key, fleet] : fleets_) {
    fleet->Touch(node);
    queue_.Add(key);
  }
}

void Controller::OnChild(const Marked& child) {
  const std::optional<kube::Key> set = child.Owner(kube::kConfiguredDaemonSets);
  if (!set) return;
  const absl::MutexLock lock(mu_);
  const auto fleet = fleets_.find(*set);
  if (fleet == fleets_.end()) return;
  if (const std::string node(child.Mark(marks::kNode)); !node.empty()) fleet->second->Touch(node);
  queue_.Add(*set);
}

void Controller::OnConfig(const kube::Resource& resource, const Config& config) {
  OnChild(config);
  for (const auto& set : world_.sets.Find(RefersTo(resource, config.key))) {
    const absl::MutexLock lock(mu_);
    if (const auto fleet = fleets_.find(set->key); fleet != fleets_.end()) {
      fleet->second->TouchUnproven();
    }
    queue_.Add(set->key);
  }
}

absl::StatusOr<absl::Duration> Controller::Reconcile(const kube::Key& key) {
  const std::shared_ptr<const Custom> set = world_.sets.Get(key);
  std::shared_ptr<Fleet> fleet;
  {
    const absl::MutexLock lock(mu_);
    if (set == nullptr) {
      fleets_.erase(key);
      ForgetProgress(key);
      return kUntilChanged;
    }
    std::shared_ptr<Fleet>& entry = fleets_[key];
    if (entry == nullptr) entry = std::make_shared<Fleet>(world_, deciders_, feed_);
    fleet = entry;
  }
  return fleet->Reconcile(set);
}

}  // namespace lockstep::gateway::daemonset
