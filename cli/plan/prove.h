// Checks a new pod as the gateway does before an old one goes, but against the input too.
#pragma once

#include <map>
#include <set>
#include <string>

#include "absl/synchronization/mutex.h"
#include "cli/plan/set_view.h"
#include "lib/preview/ask.h"

namespace lockstep::cli {

// Nodes with the same overrides have pods that differ only in names, so they share one dry run.
// Thread-safe.
class PodProver {
 public:
  explicit PodProver(const SetView& set_view) : view_(set_view) {}

  // Why the pod of the node's successor could not start.
  absl::Status Prove(const preview::Assessment& node);
  // The rights for lack of which a check was left out.
  std::set<std::string> missing_rights();

 private:
  using Request = nodes::v1::CheckPodRequest;

  // A request with what the API server says of such a pod.
  absl::StatusOr<Request> Admit(const preview::Assessment& node) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  absl::Status AddQuotas(const preview::Children& children, Request& request)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  bool NoteMissingRight(const absl::Status& status) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  absl::Status AddDependencies(const preview::Assessment& node, Request& request) const;

  const SetView& view_;
  absl::Mutex mu_;
  std::map<std::set<std::string>, absl::StatusOr<Request>> admitted_ ABSL_GUARDED_BY(mu_);
  std::set<std::string> missing_rights_ ABSL_GUARDED_BY(mu_);
};

}  // namespace lockstep::cli
