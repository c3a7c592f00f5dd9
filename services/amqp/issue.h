// Which credential an identity should publish: one that it has, or a new one. Pure.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "lockstep/amqp/v1/identities.pb.h"
#include "services/amqp/credential.h"

namespace lockstep::amqp {

// The usable credentials that an identity has for the broker, oldest first. They point into the
// identity.
class History {
 public:
  explicit History(const v1::Identity& identity);

  const std::vector<const v1::Credential*>& credentials() const { return credentials_; }
  // Each is null if there is none.
  const v1::Credential* published() const { return published_; }
  // The credential that holds this user's password.
  const v1::Credential* OfUser(std::string_view username) const;
  // The last that was issued for this value of Identity.user.
  const v1::Credential* IssuedFor(std::string_view user) const;

  // Every broker user that credentials or progress speak of.
  const std::set<std::string>& usernames() const { return usernames_; }
  // Whether the identity has a user of this name on another broker.
  bool IsAlsoElsewhere(std::string_view username) const;
  // Whether the credential that was published last is for another broker.
  bool IsPublishedElsewhere() const;
  // Never goes down, so that no Secret's name is used twice.
  int last_serial() const { return last_serial_; }

 private:
  const v1::Identity& identity_;
  std::vector<const v1::Credential*> credentials_;
  const v1::Credential* published_ = nullptr;
  std::set<std::string> usernames_;
  int last_serial_ = 0;
};

struct IssueInputs {
  const v1::Identity& identity;
  const History& history;
  // Resolved.
  const v1::Rights& rights;
  const Addresses& addresses;
  // Whether the broker has a user named Identity.user with this identity's tag.
  bool owns_plain_name = false;
  // Whether that user is adopted without its password, and so needs a successor.
  bool succeeds_plain_name = false;
  absl::Time now;
  const std::function<std::string()>& new_password;
};

struct Choice {
  // Without rights, if it is new.
  v1::Credential credential;
  // Unspecified for a credential that is already stored.
  v1::Plan::Cause cause = v1::Plan::CAUSE_UNSPECIFIED;
  // As in Plan.
  bool assumes_unheld = false;
};

Choice ChooseCredential(const IssueInputs& in);

// Infinite without a rotation period.
absl::Time RotationDue(const v1::Identity& identity, const v1::Credential& credential);

}  // namespace lockstep::amqp
