// The third step of a reconcile: runs lib/apply as a set's service account.
#pragma once

#include <semaphore>
#include <vector>

#include "absl/status/statusor.h"
#include "gateway/core/runtime.h"
#include "lib/apply/apply.h"

namespace lockstep::gateway::manifestset {

// What the runs of all sets share. Thread-safe.
class Executor final : private apply::WatchedBackups {
 public:
  // A run can wait half a minute for a deletion, or for a write that keeps failing. Of the sets
  // that have not failed yet, only so many do that at once. The rest end early, and are queued
  // again.
  static constexpr int kMostWaiting = 8;

  Executor(Runtime& runtime, const apply::Naming& naming) : runtime_(runtime), naming_(naming) {}

  absl::StatusOr<apply::Report> Run(const view::ManifestSet& set, apply::Options options,
                                    std::vector<manifest::Document> manifests,
                                    apply::Record& record);

 private:
  bool HasAny(const std::string& ns, const std::string& object) const override;
  absl::Status CatchUp(const kube::Key& secret) const override;

  Runtime& runtime_;
  const apply::Naming& naming_;
  apply::RecentKinds kinds_;
  std::counting_semaphore<> permits_{kMostWaiting};
};

}  // namespace lockstep::gateway::manifestset
