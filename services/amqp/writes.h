// The management API requests that turn an account into the one that is wanted. Pure.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/base/json.h"
#include "lockstep/amqp/v1/identities.pb.h"
#include "services/amqp/account.h"

namespace lockstep::amqp {

struct Write {
  enum class Precondition { kNone, kAbsent, kPresent };

  // What differs, for people.
  std::string what;
  // Encoded, and relative to the API's URL.
  std::string path;
  // Null deletes.
  Json body = nullptr;
  Precondition precondition = Precondition::kNone;
};

// None if `actual`, which is null for an absent user, already matches. Rights are granted before
// any is taken away. `salt` is used only for a new password hash. A password that is not known to
// differ is no reason for a write.
// REQUIRES: the user's rights are resolved, and its vhosts exist by the time the writes are sent.
std::vector<Write> WritesToMatch(const v1::User& user, const Account* actual,
                                 std::string_view salt);

// These two add the owner's tag, or swap it for the released one, and change nothing else. RabbitMQ
// takes tags only together with a password, so they fail with PasswordHidden without its hash.
absl::StatusOr<Write> WriteToOwn(std::string_view username, const Account& actual,
                                 const v1::Owner& owner);
absl::StatusOr<Write> WriteToRelease(std::string_view username, const Account& actual,
                                     const v1::Owner& owner);

// Takes away the user's permissions on one vhost, and then its topic permissions there.
std::vector<Write> WritesToLeaveVhost(std::string_view username, std::string_view vhost);

Write WriteToDelete(std::string_view username);

}  // namespace lockstep::amqp
