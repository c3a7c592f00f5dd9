// Turns events into work for the reconciler of each AMQPServer.
#include "gateway/amqp/controller.h"

#include <memory>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "gateway/amqp/server_reconciler.h"
#include "lib/base/marks.h"
#include "lib/view/saved_holds.h"

namespace lockstep::gateway {
namespace identities {
namespace {

// A broker that hangs takes up one of them.
constexpr int kWorkers = 16;

class Controller {
 public:
  Controller(Runtime& runtime, Service service)
      : runtime_(runtime),
        service_(std::move(service)),
        servers_(runtime.Watch<view::AmqpServer>(kube::kAmqpServers)) {}

  void Listen(kube::WorkQueue& queue) {
    queue_ = &queue;
    servers_.OnChange([this](const view::AmqpServer* before, const view::AmqpServer* after) {
      if (view::NeedsReconcile(before, after)) WakeServer((after != nullptr ? after : before)->key);
    });
    runtime_.amqp_users().OnChange([this](const view::AmqpUser* before,
                                          const view::AmqpUser* after) { OnUser(before, after); });
    runtime_.secrets().OnChange(
        [this](const view::Config* before, const view::Config* after) { OnSecret(before, after); });
    runtime_.pods().OnChange([this](const view::Pod* before, const view::Pod* after) {
      if (before == nullptr || before->finished) return;
      const bool is_gone = after == nullptr || after->finished || after->uid != before->uid;
      if (is_gone || after->Mark(marks::kHolds) != before->Mark(marks::kHolds)) OnRelease(*before);
    });
    runtime_.credential_claims().OnRelease([this](const kube::Key& user) { Release(user); });
  }

  absl::StatusOr<absl::Duration> Reconcile(const kube::Key& server) {
    ServerReconciler* reconciler = nullptr;
    {
      const absl::MutexLock lock(mu_);
      reconciler = &ReconcilerOf(server);
    }
    absl::StatusOr<absl::Duration> again = reconciler->Reconcile();
    const absl::MutexLock lock(mu_);
    if (!reconciler->IsUnused()) return again;
    reconcilers_.erase(server);
    return kUntilChanged;
  }

 private:
  ServerReconciler& ReconcilerOf(const kube::Key& server) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    std::unique_ptr<ServerReconciler>& reconciler = reconcilers_[server];
    if (reconciler == nullptr)
      reconciler = std::make_unique<ServerReconciler>(runtime_, servers_, service_, server);
    return *reconciler;
  }

  void WakeServer(const kube::Key& server) {
    const absl::MutexLock lock(mu_);
    ReconcilerOf(server).MarkServer();
    queue_->Add(server);
  }

  void WakeUser(const view::AmqpUser& user, int count = 0) {
    const absl::MutexLock lock(mu_);
    for (const kube::Key& server : user.Servers()) {
      ServerReconciler& reconciler = ReconcilerOf(server);
      reconciler.CountUsers(count);
      reconciler.MarkUser(user.key);
      queue_->Add(server);
    }
  }

  // For a change that is nearly always our own, and that the next check must otherwise find.
  void WidenNextCheck(const view::AmqpUser& user) {
    const absl::MutexLock lock(mu_);
    for (const kube::Key& server : user.Servers()) {
      const auto reconciler = reconcilers_.find(server);
      if (reconciler != reconcilers_.end()) reconciler->second->WidenNextCheck();
    }
  }

  void OnUser(const view::AmqpUser* before, const view::AmqpUser* after) {
    const bool is_same_user = before != nullptr && after != nullptr && before->uid == after->uid;
    if (is_same_user && before->Servers() == after->Servers()) {
      // The servers of a user in mid-move learn of each other's progress from its status.
      const bool has_progressed = before->ready != after->ready ||
                                  before->status != after->status ||
                                  before->IsObserved() != after->IsObserved();
      if (view::NeedsReconcile(before, after) || (after->Servers().size() > 1 && has_progressed)) {
        WakeUser(*after);
      }
      if (has_progressed) WidenNextCheck(*after);
      return;
    }
    if (after != nullptr) WakeUser(*after, +1);
    if (before != nullptr) WakeUser(*before, -1);
  }

  bool IsRetiringAnything(const view::AmqpUser& user) const {
    const bool has_outdated =
        runtime_.secrets().Find(view::OwnedBy(kube::kAmqpUsers, user.key)).size() > 1;
    return user.deleting || has_outdated || !user.status.retiring.empty();
  }

  // Something has stopped holding a credential of this AMQPUser.
  void Release(const kube::Key& key) {
    const auto user = runtime_.amqp_users().Get(key);
    if (user == nullptr || !IsRetiringAnything(*user)) return;
    const absl::MutexLock lock(mu_);
    for (const kube::Key& server : user->Servers()) {
      ReconcilerOf(server).MarkReleased(key);
      queue_->Add(server);
    }
  }

  void OnSecret(const view::Config* before, const view::Config* after) {
    const view::Config& secret = before != nullptr ? *before : *after;
    const std::string term = view::RefersTo(kube::kSecrets, secret.key);
    for (const auto& server : servers_.Find(term)) WakeServer(server->key);
    for (const auto& user : runtime_.amqp_users().Find(term)) WakeUser(*user);
    for (const view::SavedHold& hold : view::ReleasedHolds(before, after)) {
      Release(hold.amqp_user);
    }
    const std::optional<kube::Key> owner = secret.Owner(kube::kAmqpUsers);
    const auto user = owner ? runtime_.amqp_users().Get(*owner) : nullptr;
    if (user == nullptr) return;
    if (before != nullptr) return WakeUser(*user);
    WidenNextCheck(*user);
  }

  // The pod may no longer hold what it did.
  void OnRelease(const view::Pod& pod) {
    const auto release = [&](const std::string& name) { Release({pod.key.ns, name}); };
    for (const auto& [name, username] : pod.Held()) release(name);
    for (const manifest::Reference& reference : pod.references) {
      auto& cache =
          reference.kind == kube::kSecrets.kind ? runtime_.secrets() : runtime_.config_maps();
      const auto config = cache.Get({pod.key.ns, reference.name});
      if (config == nullptr) continue;
      if (const auto owner = config->Owner(kube::kAmqpUsers)) release(owner->name);
      for (const auto& [name, username] : config->Held()) release(name);
    }
  }

  Runtime& runtime_;
  const Service service_;
  kube::Cache<view::AmqpServer>& servers_;
  kube::WorkQueue* queue_ = nullptr;
  absl::Mutex mu_;
  // Only the worker that has a server's key erases its reconciler.
  absl::flat_hash_map<kube::Key, std::unique_ptr<ServerReconciler>> reconcilers_
      ABSL_GUARDED_BY(mu_);
};

}  // namespace
}  // namespace identities

absl::Status AddAmqpController(Runtime& runtime, const rpc::Target& amqp_service) {
  ASSIGN_OR_RETURN(identities::Service service, identities::Service::Make(amqp_service));
  const auto controller = std::make_shared<identities::Controller>(runtime, std::move(service));
  controller->Listen(runtime.Control(
      "amqp", identities::kWorkers,
      [controller](const kube::Key& server) { return controller->Reconcile(server); }));
  return absl::OkStatus();
}

}  // namespace lockstep::gateway
