// A user as the broker has it: its password hash, its owner and its rights. Pure.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "lockstep/amqp/v1/identities.pb.h"

namespace lockstep::amqp {

inline constexpr std::string_view kTagPrefix = "lockstep:";
inline constexpr std::string_view kKeeperTagPrefix = "lockstep:keeper:";

struct PasswordHash {
  // base64(salt + H(salt + password)).
  std::string encoded;
  std::string algorithm;

  // REQUIRES: `salt` has four bytes.
  static PasswordHash Of(std::string_view password, std::string_view salt);
  // False for a hash that nobody could log in with.
  bool Matches(std::string_view password) const;
};

struct Patterns {
  // Always empty for a topic.
  std::string configure;
  std::string write;
  std::string read;

  bool operator==(const Patterns&) const = default;
};

struct Account {
  // Both are false while it is not known.
  bool HasPassword(std::string_view expected) const;
  bool LacksPassword(std::string_view expected) const;

  // Unset where the broker hides it. See hidden_passwords.h.
  std::optional<PasswordHash> password;
  // The hash is hidden, and the password counts as another than the expected one.
  bool password_differs = false;
  std::set<std::string> tags;
  // By the broker's names for them, such as "max-channels".
  std::map<std::string, int64_t> limits;
  // By vhost.
  std::map<std::string, Patterns> permissions;
  // By vhost and exchange.
  std::map<std::pair<std::string, std::string>, Patterns> topics;
};

// By username.
using Accounts = absl::flat_hash_map<std::string, Account>;

// Null if absent.
const Account* FindAccount(const Accounts& accounts, std::string_view username);

// Brokers store these, so they must never change.
std::string OwnerTag(const v1::Owner& owner);
std::string ReleasedTag(const v1::Owner& owner);
// For User.keeper.
std::string KeeperTag(std::string_view keeper);

enum class Ownership {
  kOurs,
  // This owner gave it up, and anyone may adopt it.
  kReleased,
  kNobody,
  kOtherIdentity,
  kOtherInstallation,
};

Ownership OwnershipOf(const Account& account, const v1::Owner& owner);

// Whether `owner` may write the user, which is absent if `account` is null. Otherwise
// ManagementAccount or Conflict.
absl::Status CheckOwner(std::string_view username, const Account* account, const v1::Owner& owner,
                        bool adopt, std::string_view management_username);

}  // namespace lockstep::amqp
