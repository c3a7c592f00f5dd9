// Which of a server's users a check has to plan for. Planning for all is most of what Lockstep
// costs at rest, so while the broker's users stay the same, a check passes over those that needed
// nothing. No I/O.
#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/time/time.h"
#include "lib/kube/resource.h"

namespace lockstep::gateway::identities {

class CheckScope {
 public:
  // Whatever the digest says, all users get a plan this often.
  static constexpr absl::Duration kLongestWithoutAll = absl::Minutes(10);

  // The next check is of all users. Only this is thread-safe.
  void Widen() { is_widened_ = true; }

  // The users of a check that begins with this CheckBrokerResponse.users_digest. Unset means all.
  std::optional<std::vector<kube::Key>> Begin(const std::string& digest, absl::Time now);

  // A user that has been reconciled is in every check, until one finds that it needs nothing.
  void Include(const kube::Key& user) { included_.insert(user); }
  void Exclude(const kube::Key& user) { included_.erase(user); }

 private:
  std::atomic<bool> is_widened_ = false;
  // Those of the last check of all users.
  std::string digest_;
  absl::Time checked_at_ = absl::InfinitePast();
  absl::flat_hash_set<kube::Key> included_;
};

}  // namespace lockstep::gateway::identities
