#include "services/amqp/adoption.h"

#include <algorithm>
#include <array>

#include "services/amqp/credential.h"
#include "services/amqp/reasons.h"
#include "services/amqp/validate.h"

namespace lockstep::amqp {
namespace {

// Each lets a user log in to the management API.
constexpr std::array kLoginTags = {"administrator", "monitoring", "policymaker", "management"};

absl::Status CheckPassword(const std::string& username, const Account& account,
                           const std::string& password) {
  const bool has_none = account.password.has_value() && account.password->encoded.empty();
  if (has_none || account.HasPassword(password)) return absl::OkStatus();
  if (account.LacksPassword(password)) {
    return Refused(kPasswordMismatch, "user ", Quoted(username),
                   " has another password, which its clients would lose; supply its present one, "
                   "or none");
  }
  return Refused(kPasswordHidden, "the password of user ", Quoted(username),
                 " cannot be compared, since the broker hides its hash; let the management account "
                 "read /api/definitions, or let Lockstep reach the AMQP port");
}

absl::Status CheckRights(const std::string& username, const Account& account,
                         const v1::Rights& rights) {
  for (const auto& [vhost, patterns] : account.permissions) {
    if (Grants(rights, vhost)) continue;
    return Refused(kRightsMissing, "user ", Quoted(username), " may use vhost ", Quoted(vhost),
                   ", which its clients would lose; list it in vhosts until it is adopted");
  }
  const auto is_wanted = [&](const char* tag) {
    return std::ranges::count(rights.tags(), tag) > 0;
  };
  if (std::ranges::any_of(kLoginTags, is_wanted)) return absl::OkStatus();
  for (const char* tag : kLoginTags) {
    if (!account.tags.contains(tag)) continue;
    return Refused(kRightsMissing, "user ", Quoted(username), " has the tag ", tag,
                   ", without which its clients cannot use the management API; list it in tags "
                   "until it is adopted");
  }
  return absl::OkStatus();
}

}  // namespace

bool AdoptsWithoutPassword(const IdentityUsers& users) {
  const v1::Identity& identity = users.identity();
  const std::string& username = identity.user();
  if (!identity.adopt() || identity.has_supplied_password() || !users.IsUnowned(username)) {
    return false;
  }
  // Once the identity has published a user, a namesake that appears later is someone else's.
  const auto was_published = [&](const v1::Credential* credential) {
    return credential->issued_for() == username &&
           credential->serial() <= identity.progress().last_serial();
  };
  if (std::ranges::any_of(users.history().credentials(), was_published)) return false;
  const v1::Credential* stored = users.history().OfUser(username);
  return stored == nullptr || users.AccountOf(username)->LacksPassword(PasswordOf(*stored));
}

absl::Status CheckAdoptionKeepsLogins(const IdentityUsers& users, const v1::Credential& credential,
                                      const v1::Rights& rights) {
  const std::string& username = UsernameOf(credential);
  // Its clients have our password, so taking it back is a repair.
  const bool is_published = username == users.identity().progress().username();
  if (is_published && users.WasPublished(username)) return absl::OkStatus();
  const Account& account = *users.AccountOf(username);
  RETURN_IF_ERROR(CheckPassword(username, account, PasswordOf(credential)));
  return CheckRights(username, account, rights);
}

}  // namespace lockstep::amqp
