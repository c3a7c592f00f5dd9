// One identity together with its users on the broker: which are its own, and how each should be.
// Pure.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "lockstep/amqp/v1/identities.pb.h"
#include "services/amqp/account.h"
#include "services/amqp/issue.h"

namespace lockstep::amqp {

// "namespace/name".
std::string NameOf(const v1::Identity& identity);

// It points into its arguments.
class IdentityUsers {
 public:
  IdentityUsers(const v1::PlanCredentialsRequest& request, const Accounts& accounts,
                const v1::Identity& identity);

  const v1::Identity& identity() const { return identity_; }
  const History& history() const { return history_; }
  const v1::Owner& owner() const { return owner_; }
  const v1::Policy& policy() const { return request_.policy(); }

  // Each is null if there is none.
  const Account* AccountOf(std::string_view username) const;
  const v1::Progress::Retiring* RetiringEntry(std::string_view username) const;

  // Unset if the broker has no such user.
  std::optional<Ownership> OwnershipOf(std::string_view username) const;
  bool IsTaggedOurs(std::string_view username) const;
  // Whether it exists and has no owner.
  bool IsUnowned(std::string_view username) const;
  // Whether it is or was the identity's published user, and its credential is still stored.
  bool WasPublished(std::string_view username) const;
  // Whether it was adopted, or is about to be, with a password that none of our credentials has.
  bool HasAdoptedPassword(std::string_view username) const;
  // Whether another of the identity's brokers has turned out to be this one, and looks after it.
  bool HasAnotherKeeper(std::string_view username) const;
  // A user that lost our tag, by hand or by being retained, is still ours if it has our password.
  bool CanReclaim(std::string_view username) const;
  absl::Status CheckWritable(std::string_view username, bool adopt) const;

  // The vhosts that `rights` no longer grants, but that the user keeps for now, since one of its
  // stored credentials still points clients there.
  std::vector<v1::Vhost> DroppedVhosts(std::string_view username, const v1::Rights& rights) const;

  // With `rights` and its dropped vhosts.
  v1::User UserFor(const v1::Credential& credential, const v1::Rights& rights, bool adopt) const;
  // How the broker differs from `user`, for people.
  std::vector<std::string> Drift(const v1::User& user) const;
  // The user as its credential recorded it, if the broker has it otherwise.
  std::optional<v1::User> Restore(std::string_view username) const;

 private:
  const v1::PlanCredentialsRequest& request_;
  const Accounts& accounts_;
  const v1::Identity& identity_;
  const History history_;
  v1::Owner owner_;
};

}  // namespace lockstep::amqp
