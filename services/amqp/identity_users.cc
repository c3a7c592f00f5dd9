#include "services/amqp/identity_users.h"

#include <algorithm>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "services/amqp/credential.h"
#include "services/amqp/validate.h"
#include "services/amqp/writes.h"

namespace lockstep::amqp {
namespace {

// What the broker grants on this vhost now. It has no vhost if that is nothing.
v1::Rights GrantedOn(const std::string& name, const Account& account) {
  v1::Rights rights;
  const auto granted = account.permissions.find(name);
  if (granted == account.permissions.end()) return rights;
  v1::Vhost& vhost = *rights.add_vhosts();
  vhost.set_name(name);
  vhost.mutable_permissions()->set_configure(granted->second.configure);
  vhost.mutable_permissions()->set_write(granted->second.write);
  vhost.mutable_permissions()->set_read(granted->second.read);
  for (const auto& [where, patterns] : account.topics) {
    if (where.first != name) continue;
    v1::TopicPermissions& topic = *vhost.add_topic_permissions();
    topic.set_exchange(where.second);
    topic.set_write(patterns.write);
    topic.set_read(patterns.read);
  }
  return rights;
}

// The same from the credential's record, for a user that the broker has lost.
v1::Rights RecordedOn(const std::string& name, const v1::Credential& credential) {
  const v1::Rights recorded = DecodeRights(credential.rights()).value_or(v1::Rights());
  v1::Rights rights;
  for (const v1::Vhost& vhost : recorded.vhosts()) {
    if (vhost.name() == name) *rights.add_vhosts() = vhost;
  }
  return rights;
}

}  // namespace

std::string NameOf(const v1::Identity& identity) {
  return absl::StrCat(identity.namespace_(), "/", identity.name());
}

IdentityUsers::IdentityUsers(const v1::PlanCredentialsRequest& request, const Accounts& accounts,
                             const v1::Identity& identity)
    : request_(request), accounts_(accounts), identity_(identity), history_(identity) {
  owner_.set_installation(request.installation());
  owner_.set_name(NameOf(identity));
}

const Account* IdentityUsers::AccountOf(std::string_view username) const {
  return FindAccount(accounts_, username);
}

const v1::Progress::Retiring* IdentityUsers::RetiringEntry(std::string_view username) const {
  for (const v1::Progress::Retiring& entry : identity_.progress().retiring()) {
    if (entry.username() == username) return &entry;
  }
  return nullptr;
}

std::optional<Ownership> IdentityUsers::OwnershipOf(std::string_view username) const {
  const Account* account = AccountOf(username);
  if (account == nullptr) return std::nullopt;
  return amqp::OwnershipOf(*account, owner_);
}

bool IdentityUsers::IsTaggedOurs(std::string_view username) const {
  return OwnershipOf(username) == Ownership::kOurs;
}

bool IdentityUsers::IsUnowned(std::string_view username) const {
  const std::optional<Ownership> ownership = OwnershipOf(username);
  return ownership == Ownership::kReleased || ownership == Ownership::kNobody;
}

bool IdentityUsers::WasPublished(std::string_view username) const {
  const bool is_in_progress =
      username == identity_.progress().username() || RetiringEntry(username) != nullptr;
  return is_in_progress && history_.OfUser(username) != nullptr;
}

bool IdentityUsers::HasAdoptedPassword(std::string_view username) const {
  const Account* account = AccountOf(username);
  if (!identity_.adopt() || account == nullptr) return false;
  if (username == identity_.progress().username()) return false;
  if (const v1::Credential* stored = history_.OfUser(username)) {
    // It was stored before the user appeared, or is left from before the user was retained.
    return username == identity_.user() && !account->HasPassword(PasswordOf(*stored));
  }
  const v1::Progress::Retiring* entry = RetiringEntry(username);
  return entry == nullptr || entry->secret_names().empty();
}

bool IdentityUsers::HasAnotherKeeper(std::string_view username) const {
  const Account* account = AccountOf(username);
  if (account == nullptr) return false;
  return std::ranges::any_of(identity_.move().users_elsewhere(), [&](const auto& user) {
    return user.username() == username && account->tags.contains(KeeperTag(user.broker()));
  });
}

bool IdentityUsers::CanReclaim(std::string_view username) const {
  const v1::Credential* credential = history_.OfUser(username);
  if (credential == nullptr) return false;
  const std::optional<Ownership> ownership = OwnershipOf(username);
  const bool was_ours = ownership == Ownership::kReleased ||
                        (ownership == Ownership::kNobody && WasPublished(username));
  return was_ours && AccountOf(username)->HasPassword(PasswordOf(*credential));
}

absl::Status IdentityUsers::CheckWritable(std::string_view username, bool adopt) const {
  return CheckOwner(username, AccountOf(username), owner_, adopt,
                    request_.broker().management().username());
}

std::vector<v1::Vhost> IdentityUsers::DroppedVhosts(std::string_view username,
                                                    const v1::Rights& rights) const {
  const Account* account = AccountOf(username);
  std::vector<v1::Vhost> dropped;
  for (const v1::Credential* credential : std::views::reverse(history_.credentials())) {
    const std::string& name = VhostOf(*credential);
    if (UsernameOf(*credential) != username || Grants(rights, name) ||
        std::ranges::count(dropped, name, &v1::Vhost::name) > 0) {
      continue;
    }
    const v1::Rights kept =
        account != nullptr ? GrantedOn(name, *account) : RecordedOn(name, *credential);
    const bool may_keep = !kept.vhosts().empty() && ResolveRights(kept).ok() &&
                          CheckAllowed(policy(), identity_.namespace_(), kept).ok();
    if (may_keep) dropped.push_back(kept.vhosts(0));
  }
  return dropped;
}

v1::User IdentityUsers::UserFor(const v1::Credential& credential, const v1::Rights& rights,
                                bool adopt) const {
  v1::User user;
  *user.mutable_owner() = owner_;
  user.set_username(UsernameOf(credential));
  user.set_password(PasswordOf(credential));
  *user.mutable_rights() = rights;
  for (v1::Vhost& vhost : DroppedVhosts(user.username(), rights)) {
    *user.mutable_rights()->add_vhosts() = std::move(vhost);
  }
  user.set_adopt(adopt);
  user.set_likely_absent(AccountOf(user.username()) == nullptr);
  return user;
}

std::vector<std::string> IdentityUsers::Drift(const v1::User& user) const {
  std::vector<std::string> drift;
  for (Write& write : WritesToMatch(user, AccountOf(user.username()), "salt")) {
    drift.push_back(std::move(write.what));
  }
  return drift;
}

std::optional<v1::User> IdentityUsers::Restore(std::string_view username) const {
  const v1::Credential* credential = history_.OfUser(username);
  if (credential == nullptr || HasAnotherKeeper(username)) return std::nullopt;
  const absl::StatusOr<v1::Rights> rights = DecodeRights(credential->rights());
  const bool adopt = CanReclaim(username);
  if (!rights.ok() || !CheckWritable(username, adopt).ok() ||
      !CheckAllowed(policy(), identity_.namespace_(), *rights).ok()) {
    return std::nullopt;
  }
  v1::User user = UserFor(*credential, *rights, adopt);
  if (Drift(user).empty()) return std::nullopt;
  return user;
}

}  // namespace lockstep::amqp
