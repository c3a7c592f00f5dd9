// Turns events into marks on lanes.
#include "gateway/amqp/controller.h"

#include <memory>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "gateway/amqp/lane.h"
#include "gateway/core/saved_holds.h"
#include "lib/base/marks.h"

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
        servers_(runtime.Watch<Custom>(kube::kAmqpServers)) {}

  void Listen(kube::WorkQueue& queue) {
    queue_ = &queue;
    servers_.OnChange([this](const Custom* before, const Custom* after) {
      if (NeedsReconcile(before, after)) WakeServer((after != nullptr ? after : before)->key);
    });
    runtime_.amqp_users().OnChange(
        [this](const Custom* before, const Custom* after) { OnUser(before, after); });
    runtime_.secrets().OnChange(
        [this](const Config* before, const Config* after) { OnSecret(before, after); });
    runtime_.pods().OnChange([this](const Pod* before, const Pod* after) {
      if (before == nullptr || before->finished) return;
      const bool is_gone = after == nullptr || after->finished || after->uid != before->uid;
      if (is_gone || after->Mark(marks::kHolds) != before->Mark(marks::kHolds)) OnRelease(*before);
    });
  }

  absl::StatusOr<absl::Duration> Reconcile(const kube::Key& server) {
    Lane* lane = nullptr;
    {
      const absl::MutexLock lock(mu_);
      lane = &LaneOf(server);
    }
    absl::StatusOr<absl::Duration> again = lane->Reconcile();
    const absl::MutexLock lock(mu_);
    if (!lane->IsUnused()) return again;
    lanes_.erase(server);
    return kUntilChanged;
  }

 private:
  Lane& LaneOf(const kube::Key& server) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    std::unique_ptr<Lane>& lane = lanes_[server];
    if (lane == nullptr) lane = std::make_unique<Lane>(runtime_, servers_, service_, server);
    return *lane;
  }

  void WakeServer(const kube::Key& server) {
    const absl::MutexLock lock(mu_);
    LaneOf(server).MarkServer();
    queue_->Add(server);
  }

  void WakeUser(const Custom& user, int count = 0) {
    const kube::Key server = ServerOf(user);
    const absl::MutexLock lock(mu_);
    Lane& lane = LaneOf(server);
    lane.CountUsers(count);
    lane.MarkUser(user.key);
    queue_->Add(server);
  }

  void OnUser(const Custom* before, const Custom* after) {
    if (before != nullptr && after != nullptr && before->uid == after->uid) {
      if (NeedsReconcile(before, after)) WakeUser(*after);
      return;
    }
    if (before != nullptr) WakeUser(*before, -1);
    if (after != nullptr) WakeUser(*after, +1);
  }

  bool IsRetiringAnything(const Custom& user) const {
    const bool has_outdated =
        runtime_.secrets().Find(OwnedBy(kube::kAmqpUsers, user.key)).size() > 1;
    return user.deleting || has_outdated || !At(user.status, "retiring").empty();
  }

  void OnSecret(const Config* before, const Config* after) {
    const Config& secret = before != nullptr ? *before : *after;
    const std::string term = RefersTo(kube::kSecrets, secret.key);
    for (const auto& server : servers_.Find(term)) WakeServer(server->key);
    for (const auto& user : runtime_.amqp_users().Find(term)) WakeUser(*user);
    for (const SavedHold& hold : ReleasedHolds(before, after)) {
      const auto user = runtime_.amqp_users().Get(hold.amqp_user);
      if (user != nullptr && IsRetiringAnything(*user)) WakeUser(*user);
    }
    // A new credential is nearly always our own, and the next check finds any other.
    const std::optional<kube::Key> owner = secret.Owner(kube::kAmqpUsers);
    if (before == nullptr || !owner.has_value()) return;
    if (const auto user = runtime_.amqp_users().Get(*owner)) WakeUser(*user);
  }

  // The pod may no longer hold what it did.
  void OnRelease(const Pod& pod) {
    const auto release = [&](const std::string& name) {
      const auto user = runtime_.amqp_users().Get({pod.key.ns, name});
      if (user != nullptr && IsRetiringAnything(*user)) WakeUser(*user);
    };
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
  kube::Cache<Custom>& servers_;
  kube::WorkQueue* queue_ = nullptr;
  absl::Mutex mu_;
  // Only the worker that has a server's key erases its lane.
  absl::flat_hash_map<kube::Key, std::unique_ptr<Lane>> lanes_ ABSL_GUARDED_BY(mu_);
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
