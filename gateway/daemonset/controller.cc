#include "gateway/daemonset/controller.h"

#include <tuple>

#include "gateway/daemonset/report.h"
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
auto Relevant(const view::Pod& pod) {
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
  preview::Deciders deciders{
      .place_nodes = Calling(to_nodes, &Inventory::Stub::PlaceNodes),
      .plan_nodes = Calling(to_nodes, &Inventory::Stub::PlanNodes),
      .check_pod = Calling(to_nodes, &Inventory::Stub::CheckPod),
      .plan_fleet = Calling(to_nodes, &Inventory::Stub::PlanFleet),
      .render = Calling(to_naming, &Naming::Stub::Render),
      .name_versions = Calling(to_naming, &Naming::Stub::NameVersions),
      .collect_versions = Calling(to_naming, &Naming::Stub::CollectVersions)};
  return std::unique_ptr<Controller>(
      new Controller(runtime, std::move(deciders), std::move(nodes)));
}

Controller::Controller(Runtime& runtime, preview::Deciders deciders, rpc::Target nodes)
    : observer_(runtime),
      deciders_(std::move(deciders)),
      inventory_(observer_.nodes, std::move(nodes)),
      queue_(runtime.Control("configureddaemonset", kWorkers,
                             [this](const kube::Key& key) { return Reconcile(key); })) {
  runtime.Background([this](std::stop_token stop) { inventory_.Run(stop); });
  observer_.sets.OnChange(
      [this](const view::ConfiguredDaemonSet* before, const view::ConfiguredDaemonSet* after) {
        if (view::NeedsReconcile(before, after))
          queue_.Add((after == nullptr ? before : after)->key);
      });
  observer_.nodes.OnChange([this](const preview::Node* before, const preview::Node* after) {
    if (!preview::SameNode(before, after)) OnNode((after == nullptr ? before : after)->key.name);
  });
  WatchChildren();
}

void Controller::WatchChildren() {
  Runtime& runtime = observer_.runtime;
  runtime.pods().OnChange([this](const view::Pod* before, const view::Pod* after) {
    if (before != nullptr && after != nullptr && Relevant(*before) == Relevant(*after)) return;
    if (before != nullptr) OnChild(*before);
    if (after != nullptr) OnChild(*after);
  });
  runtime.amqp_users().OnTouch([this](const view::AmqpUser& user) { OnChild(user); });
  observer_.jobs.OnTouch([this](const preview::Job& job) { OnChild(job); });
  for (const kube::Resource* resource : {&kube::kSecrets, &kube::kConfigMaps}) {
    observer_.CacheOf(*resource).OnTouch(
        [this, resource](const view::Config& config) { OnConfig(*resource, config); });
  }
}

void Controller::OnNode(const std::string& node) {
  inventory_.Changed(node);
  const absl::MutexLock lock(mu_);
  for (const auto& [key, reconciler] : reconcilers_) {
    reconciler->Touch(node);
    queue_.Add(key);
  }
}

void Controller::OnChild(const view::Marked& child) {
  const std::optional<kube::Key> set = child.Owner(kube::kConfiguredDaemonSets);
  if (!set) return;
  const absl::MutexLock lock(mu_);
  const auto reconciler = reconcilers_.find(*set);
  if (reconciler == reconcilers_.end()) return;
  if (const std::string node(child.Mark(marks::kNode)); !node.empty())
    reconciler->second->Touch(node);
  queue_.Add(*set);
}

void Controller::OnConfig(const kube::Resource& resource, const view::Config& config) {
  OnChild(config);
  for (const auto& set : observer_.sets.Find(view::RefersTo(resource, config.key))) {
    const absl::MutexLock lock(mu_);
    if (const auto reconciler = reconcilers_.find(set->key); reconciler != reconcilers_.end()) {
      reconciler->second->TouchUnproven();
    }
    queue_.Add(set->key);
  }
}

absl::StatusOr<absl::Duration> Controller::Reconcile(const kube::Key& key) {
  const std::shared_ptr<const view::ConfiguredDaemonSet> set = observer_.sets.Get(key);
  std::shared_ptr<SetReconciler> reconciler;
  {
    const absl::MutexLock lock(mu_);
    if (set == nullptr) {
      reconcilers_.erase(key);
      ForgetProgress(key);
      return kUntilChanged;
    }
    std::shared_ptr<SetReconciler>& entry = reconcilers_[key];
    if (entry == nullptr) entry = std::make_shared<SetReconciler>(observer_, deciders_, inventory_);
    reconciler = entry;
  }
  return reconciler->Reconcile(set);
}

}  // namespace lockstep::gateway::daemonset
