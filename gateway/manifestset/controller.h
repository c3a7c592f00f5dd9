#pragma once

#include <memory>
#include <optional>
#include <stop_token>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "gateway/core/runtime.h"
#include "gateway/manifestset/execute.h"
#include "gateway/manifestset/naming.h"
#include "gateway/manifestset/watches.h"
#include "lib/apply/apply.h"
#include "lib/rpc/client.h"

namespace lockstep::gateway::manifestset {

using view::ManifestSet;

// Keeps ManifestSets true, by running lib/apply as each set's service account.
class Controller {
 public:
  // Registers with `runtime`, which must outlive the controller.
  static absl::StatusOr<std::unique_ptr<Controller>> Make(Runtime& runtime,
                                                          const rpc::Target& naming);

 private:
  struct Attempt;

  // What a pass that wrote something leaves for the next, which reports on it.
  struct Unreported {
    std::string uid;
    int64_t generation = 0;
    StringMap notes;
  };

  Controller(Runtime& runtime, RemoteNaming naming, std::stop_token stop);

  kube::WorkQueue& QueueOf(const ManifestSet& set);
  void Wake(const ManifestSet& set) { QueueOf(set).Add(set.key); }
  void WakeOwner(const view::Marked& object);
  void WakeOwnersOfConfig(const view::Pod& pod);

  absl::StatusOr<absl::Duration> Dispatch(const kube::WorkQueue& from, const kube::Key& key);
  absl::StatusOr<absl::Duration> Reconcile(const ManifestSet& set);
  absl::StatusOr<absl::Duration> Converge(const ManifestSet& set);
  absl::StatusOr<absl::Duration> Finalize(const ManifestSet& set);
  std::optional<Unreported> TakeUnreported(const kube::Key& set);
  absl::StatusOr<Attempt> ApplyOnce(const ManifestSet& set, bool second);
  // Returns what the set must still wait for. Empty if nothing.
  absl::StatusOr<std::vector<std::string>> RemoveMembers(const ManifestSet& set);

  absl::StatusOr<apply::Record> LoadRecord(const ManifestSet& set) const;
  absl::StatusOr<StringMap> ReadCredential(const ManifestSet& set, const std::string& amqp_user,
                                           CredentialClaims::Claim& claim);
  void EmitEvents(const ManifestSet& set, const apply::Report& report) const;
  // Reports `error` in the status, and returns it.
  absl::Status Fail(const ManifestSet& set, const absl::Status& error);

  Runtime& runtime_;
  const RemoteNaming naming_;
  const std::stop_token stop_;
  kube::Cache<ManifestSet>& sets_;
  // Sets that make one node's nodeResources come by the thousand, and sets that fail can take long.
  // Each of those has a queue of its own, and so delays no other set.
  kube::WorkQueue& queue_;
  kube::WorkQueue& node_queue_;
  kube::WorkQueue& retry_queue_;
  Watches watches_;
  Executor executor_{runtime_, naming_};
  absl::Mutex mu_;
  absl::flat_hash_set<kube::Key> running_ ABSL_GUARDED_BY(mu_);
  absl::flat_hash_map<kube::Key, Unreported> unreported_ ABSL_GUARDED_BY(mu_);
};

}  // namespace lockstep::gateway::manifestset
