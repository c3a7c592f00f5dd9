// A plan is made from caches, which may be behind. Removing a broker user or deleting a Secret
// therefore takes a Removable, and only a live read can make one.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "gateway/amqp/secrets.h"
#include "gateway/amqp/target.h"
#include "gateway/core/runtime.h"

namespace lockstep::gateway::identities {

struct UserWork;

// The API server has shown that nothing holds this, or that the spec which sends it away at once is
// still the AMQPUser's.
class Removable {
 public:
  // Unset if only Secrets go.
  const std::optional<v1::Removal>& removal() const { return removal_; }
  const std::vector<SecretPtr>& secrets() const { return secrets_; }

 private:
  friend class LiveCheck;
  Removable() = default;

  std::optional<v1::Removal> removal_;
  std::vector<SecretPtr> secrets_;
};

class LiveCheck {
 public:
  // Finds the `holders` of each Leaving, and makes it `removable` if its plan then lets it go. What
  // cannot be read becomes its `problem`, which is ABORTED if the spec has changed.
  static void OfRetirements(Runtime& runtime, const Service& service,
                            std::span<UserWork* const> batch);

  // For a plan that ends by deleting the remaining Secrets, once its retirements are done. ABORTED
  // if the spec has changed.
  static absl::StatusOr<Removable> OfEnding(Runtime& runtime, const view::AmqpUser& user);

 private:
  static Removable Allow(const UserWork& work, const v1::Retirement& retirement);
};

// One result for each, which is OK if it has no removal.
std::vector<absl::Status> RemoveBrokerUsers(const Service& service, const v1::Broker& broker,
                                            const std::vector<const Removable*>& all);

// It tries each, and returns the first failure.
absl::Status DeleteSecrets(Runtime& runtime, const Removable& removable);

}  // namespace lockstep::gateway::identities
