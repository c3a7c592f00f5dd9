// Records each revision of one set, for `lockstep rollout history` and `undo`. Not thread-safe.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "lib/kube/client.h"
#include "lib/preview/inputs.h"

namespace lockstep::gateway::daemonset {

class History {
 public:
  // Makes no request while the revision and the limit stay the same. A rollout does not depend on
  // its history, so a failure is logged and holds up nothing. Returns when to call it again.
  absl::Duration Record(const kube::Client& client, const preview::Inputs& inputs);

  // What the present revision has changed, as far as that is known.
  const std::vector<std::string>& changes() const { return changes_; }

 private:
  absl::Status Write(const kube::Client& client, const preview::Inputs& inputs, size_t limit);

  // What the last attempt was for, and when to repeat it if it failed.
  std::string attempted_;
  absl::Time retry_at_ = absl::InfiniteFuture();
  std::vector<std::string> changes_;
};

}  // namespace lockstep::gateway::daemonset
