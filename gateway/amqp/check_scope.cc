#include "gateway/amqp/check_scope.h"

namespace lockstep::gateway::identities {

std::optional<std::vector<kube::Key>> CheckScope::Begin(const std::string& digest, absl::Time now) {
  const bool is_widened = is_widened_.exchange(false);
  const bool broker_is_unchanged = !digest.empty() && digest == digest_;
  if (!is_widened && broker_is_unchanged && now < checked_at_ + kLongestWithoutAll) {
    return std::vector<kube::Key>(included_.begin(), included_.end());
  }
  digest_ = digest;
  checked_at_ = now;
  return std::nullopt;
}

}  // namespace lockstep::gateway::identities
