#include "gateway/daemonset/controller.h"

#include <tuple>

#include "gateway/daemonset/report.h"
#include "gateway/daemonset/state.h"
#include "lib/base/marks.h"
#include "lib/preview/rivals.h"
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
                  pod.marks, pod.controller_uid, pod.owned_by_node, pod.labels, pod.destination);
}

auto Relevant(const preview::Workload& workload) {
  return std::tie(workload.pod_labels, workload.scheduling, workload.makes_pods);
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
  runtime.Background([&runtime](std::stop_token stop) { WatchStateLeftBehind(runtime, stop); });
  observer_.sets.OnChange(
      [this](const view::ConfiguredDaemonSet* before, const view::ConfiguredDaemonSet* after) {
        if (view::NeedsReconcile(before, after))
          queue_.Add((after == nullptr ? before : after)->key);
      });
  observer_.nodes.OnChange([this](const preview::Node* before, const preview::Node* after) {
    if (preview::SameNode(before, after)) return;
    const bool only_annotations =
        before != nullptr && after != nullptr && preview::SameButForAnnotations(*before, *after);
    OnNode((after == nullptr ? before : after)->key.name, only_annotations);
  });
  WatchChildren();
  WatchRivals();
}

void Controller::WatchChildren() {
  const preview::Caches& caches = observer_.caches;
  caches.pods.OnChange([this](const view::Pod* before, const view::Pod* after) {
    if (before != nullptr && after != nullptr && Relevant(*before) == Relevant(*after)) return;
    if (before != nullptr) OnPod(*before);
    if (after != nullptr) OnPod(*after);
  });
  caches.amqp_users.OnTouch([this](const view::AmqpUser& user) {
    OnChild(user);
    for (const auto& set : observer_.sets.Find(view::RefersTo(kube::kAmqpUsers, user.key))) {
      queue_.Add(set->key);
    }
  });
  caches.manifest_sets.OnTouch([this](const view::ManifestSet& resources) { OnChild(resources); });
  caches.jobs.OnTouch([this](const preview::Job& job) { OnChild(job); });
  observer_.budgets.OnChange([this](const DisruptionBudget* before, const DisruptionBudget* after) {
    // Kubernetes rewrites its status for every pod that comes or goes.
    const bool only_status = before != nullptr && after != nullptr && before->spec == after->spec &&
                             before->controller_uid == after->controller_uid;
    if (!only_status) OnChild(after == nullptr ? *before : *after);
  });
  for (const kube::Resource* resource : {&kube::kSecrets, &kube::kConfigMaps}) {
    caches.Of(*resource).OnTouch(
        [this, resource](const view::Config& config) { OnConfig(*resource, config); });
  }
}

void Controller::WatchRivals() {
  for (auto* cache : {&observer_.caches.daemon_sets, &observer_.caches.stateful_sets}) {
    cache->OnChange([this](const preview::Workload* before, const preview::Workload* after) {
      if (before != nullptr && after != nullptr && Relevant(*before) == Relevant(*after)) return;
      const std::string& ns = (after == nullptr ? before : after)->key.ns;
      for (const auto& set : observer_.sets.Find(view::SetsIn(ns))) queue_.Add(set->key);
    });
  }
}

void Controller::Wake(const kube::Key& set, const std::string& node) {
  const absl::MutexLock lock(mu_);
  const auto reconciler = reconcilers_.find(set);
  if (reconciler == reconcilers_.end()) return;
  if (!node.empty()) reconciler->second->Touch(node);
  queue_.Add(set);
}

void Controller::OnPod(const view::Pod& pod) {
  OnChild(pod);
  const std::string& ns = pod.key.ns;
  const bool may_be_rival = pod.controller.starts_with("DaemonSet/");
  for (const auto& set :
       observer_.sets.Find(may_be_rival ? view::SetsIn(ns) : view::SetsTakingOverIn(ns))) {
    if (preview::IsForeign(observer_.caches, *set, pod)) Wake(set->key, pod.destination);
  }
}

void Controller::OnNode(const std::string& node, bool only_annotations) {
  inventory_.Changed(node);
  const absl::MutexLock lock(mu_);
  for (const auto& [key, reconciler] : reconcilers_) {
    if (only_annotations && !reconciler->MayConcern(node)) continue;
    reconciler->Touch(node);
    queue_.Add(key);
  }
}

void Controller::OnChild(const view::Marked& child) {
  if (const std::optional<kube::Key> set = child.Owner(kube::kConfiguredDaemonSets)) {
    Wake(*set, std::string(child.Mark(marks::kNode)));
  }
}

void Controller::OnConfig(const kube::Resource& resource, const view::Config& config) {
  OnChild(config);
  // It may be the state of a set that has gone.
  const std::optional<kube::Key> owner = config.Owner(kube::kConfiguredDaemonSets);
  if (owner && config.deleting && config.has_finalizer) queue_.Add(*owner);

  const auto naming_it = observer_.sets.Find(view::RefersTo(resource, config.key));
  const auto may_name_it = observer_.sets.Find(view::SetsWithTemplatedNamesIn(config.key.ns));
  const absl::MutexLock lock(mu_);
  for (const auto& set : naming_it) {
    if (const auto reconciler = reconcilers_.find(set->key); reconciler != reconcilers_.end()) {
      reconciler->second->TouchUnproven();
    }
    queue_.Add(set->key);
  }
  for (const auto& set : may_name_it) {
    const auto reconciler = reconcilers_.find(set->key);
    if (reconciler != reconcilers_.end() &&
        reconciler->second->TouchReaders(resource, config.key)) {
      queue_.Add(set->key);
    }
  }
}

// Someone may have removed the set's finalizer by hand.
absl::Status Controller::CleanUpAfter(const kube::Key& set) {
  const auto state = observer_.caches.secrets.Get(preview::State::KeyFor(set));
  if (state == nullptr || !state->deleting) return absl::OkStatus();
  ASSIGN_OR_RETURN(const auto live, observer_.sets.Refresh(set));
  return live == nullptr ? ReleaseState(observer_, set, /*orphaning=*/false) : absl::OkStatus();
}

absl::StatusOr<absl::Duration> Controller::Reconcile(const kube::Key& key) {
  const std::shared_ptr<const view::ConfiguredDaemonSet> set = observer_.sets.Get(key);
  if (set == nullptr) RETURN_IF_ERROR(CleanUpAfter(key));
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
  absl::StatusOr<absl::Duration> again = reconciler->Reconcile(set);
  if (absl::IsUnavailable(again.status())) inventory_.Probe();
  return again;
}

}  // namespace lockstep::gateway::daemonset
