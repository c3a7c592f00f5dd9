#include "services/amqp/account.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "lib/base/crypto.h"
#include "services/amqp/reasons.h"
#include "services/amqp/validate.h"

namespace lockstep::amqp {
namespace {

constexpr size_t kSaltBytes = 4;
constexpr std::string_view kSha256 = "rabbit_password_hashing_sha256";

// Empty for an algorithm that RabbitMQ or OpenSSL lacks.
std::string Digest(std::string_view algorithm, std::string_view data) {
  if (algorithm == kSha256) return Sha256(data);
  const EVP_MD* method = nullptr;
  if (algorithm == "rabbit_password_hashing_sha512") method = EVP_sha512();
  if (algorithm == "rabbit_password_hashing_md5") method = EVP_md5();
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned int size = 0;
  if (method == nullptr ||
      EVP_Digest(data.data(), data.size(), digest.data(), &size, method, nullptr) != 1) {
    return "";
  }
  return {digest.begin(), digest.begin() + size};
}

constexpr std::string_view kOwned = "lockstep:owner:";

std::string InstallationPart(const v1::Owner& owner) {
  return ShortHash(owner.installation(), 12) + ":";
}

// Long enough that nobody can choose a name whose tag is someone else's.
std::string NamePart(const v1::Owner& owner) { return ShortHash(owner.name(), 24); }

}  // namespace

PasswordHash PasswordHash::Of(std::string_view password, std::string_view salt) {
  return {absl::Base64Escape(absl::StrCat(salt, Sha256(absl::StrCat(salt, password)))),
          std::string(kSha256)};
}

bool PasswordHash::Matches(std::string_view password) const {
  std::string bytes;
  if (!absl::Base64Unescape(encoded, &bytes) || bytes.size() <= kSaltBytes) return false;
  return bytes.substr(kSaltBytes) ==
         Digest(algorithm, absl::StrCat(bytes.substr(0, kSaltBytes), password));
}

bool Account::HasPassword(std::string_view expected) const {
  return password.has_value() && password->Matches(expected);
}

bool Account::LacksPassword(std::string_view expected) const {
  return password.has_value() ? !password->Matches(expected) : password_differs;
}

const Account* FindAccount(const Accounts& accounts, std::string_view username) {
  const auto entry = accounts.find(username);
  return entry == accounts.end() ? nullptr : &entry->second;
}

std::string OwnerTag(const v1::Owner& owner) {
  return absl::StrCat(kOwned, InstallationPart(owner), NamePart(owner));
}

std::string ReleasedTag(const v1::Owner& owner) {
  return absl::StrCat(kTagPrefix, "released:", InstallationPart(owner), NamePart(owner));
}

std::string KeeperTag(std::string_view keeper) {
  return absl::StrCat(kKeeperTagPrefix, ShortHash(keeper, 12));
}

Ownership OwnershipOf(const Account& account, const v1::Owner& owner) {
  const auto has_tag_under = [&](std::string_view prefix) {
    return std::ranges::any_of(account.tags, [&](auto& tag) { return tag.starts_with(prefix); });
  };
  if (account.tags.contains(OwnerTag(owner))) return Ownership::kOurs;
  if (has_tag_under(absl::StrCat(kOwned, InstallationPart(owner)))) {
    return Ownership::kOtherIdentity;
  }
  if (has_tag_under(kOwned)) return Ownership::kOtherInstallation;
  return account.tags.contains(ReleasedTag(owner)) ? Ownership::kReleased : Ownership::kNobody;
}

absl::Status CheckOwner(std::string_view username, const Account* account, const v1::Owner& owner,
                        bool adopt, std::string_view management_username) {
  if (username == management_username) {
    return Refused(kManagementAccount, "user ", Quoted(username),
                   " is the account that manages this broker; choose another name");
  }
  if (account == nullptr) return absl::OkStatus();
  switch (OwnershipOf(*account, owner)) {
    case Ownership::kOurs:
      return absl::OkStatus();
    case Ownership::kReleased:
    case Ownership::kNobody:
      if (adopt) return absl::OkStatus();
      return Refused(kConflict, "the broker already has a user ", Quoted(username),
                     " that Lockstep does not own; choose another name, or set adopt");
    case Ownership::kOtherIdentity:
      return Refused(kConflict, "user ", Quoted(username),
                     " belongs to another AMQPUser; choose another name");
    case Ownership::kOtherInstallation:
      break;
  }
  return Refused(kConflict, "user ", Quoted(username),
                 " belongs to another Lockstep installation; if this cluster was restored from "
                 "that one, give the server its old ownerId");
}

}  // namespace lockstep::amqp
