#include "services/amqp/plan.h"

#include <algorithm>
#include <optional>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/util/message_differencer.h"
#include "lib/rpc/convert.h"
#include "lib/rpc/load.h"
#include "services/amqp/credential.h"
#include "services/amqp/issue.h"
#include "services/amqp/reasons.h"
#include "services/amqp/validate.h"
#include "services/amqp/writes.h"

namespace lockstep::amqp {
namespace {

// What all identities of one request share.
struct Fleet {
  const v1::PlanCredentialsRequest& request;
  const Accounts& accounts;
  Addresses addresses;
  absl::Time now;
  const std::function<std::string()>& new_password;
  absl::flat_hash_map<std::string_view, std::vector<std::string>> usernames_by_tag;
  // Which identity a username goes to while the broker shows no owner for it.
  absl::flat_hash_map<std::string, std::string> claims;
};

std::string NameOf(const v1::Identity& identity) {
  return absl::StrCat(identity.namespace_(), "/", identity.name());
}

std::vector<std::string> Drift(const v1::User& user, const Account* account) {
  std::vector<std::string> drift;
  for (Write& write : WritesToMatch(user, account, "salt")) drift.push_back(std::move(write.what));
  return drift;
}

bool RecordsRights(const v1::Credential& credential, const v1::Rights& rights,
                   const std::string& encoded) {
  if (credential.rights() == encoded) return true;
  const absl::StatusOr<v1::Rights> recorded = DecodeRights(credential.rights());
  return recorded.ok() && google::protobuf::util::MessageDifferencer::Equals(*recorded, rights);
}

class Planner {
 public:
  Planner(Fleet& fleet, const v1::Identity& identity, v1::Plan& plan)
      : fleet_(fleet), identity_(identity), history_(identity), plan_(plan) {
    owner_.set_installation(fleet.request.installation());
    owner_.set_name(NameOf(identity));
  }

  void Run() {
    plan_.set_last_serial(history_.last_serial());
    if (identity_.fate() == v1::Identity::FATE_UNSPECIFIED) {
      if (const absl::Status status = PlanCurrent(); !status.ok()) {
        *plan_.mutable_error() = rpc::ToProto(status);
      }
    }
    PlanRetirements();
  }

 private:
  const Account* AccountOf(std::string_view username) const {
    return FindAccount(fleet_.accounts, username);
  }

  absl::Status CheckWritable(const std::string& username, bool adopt) const {
    return CheckOwner(username, AccountOf(username), owner_, adopt,
                      fleet_.request.broker().management().username());
  }

  bool IsTaggedOurs(std::string_view username) const {
    const Account* account = AccountOf(username);
    return account != nullptr && OwnershipOf(*account, owner_) == Ownership::kOurs;
  }

  // A user that lost our tag, by hand or by being retained, is still ours if it has our password.
  bool CanReclaim(const std::string& username) const {
    const Account* account = AccountOf(username);
    const v1::Credential* credential = history_.OfUser(username);
    if (account == nullptr || credential == nullptr) return false;
    const Ownership ownership = OwnershipOf(*account, owner_);
    const bool was_published =
        username == identity_.progress().username() || RetiringEntry(username) != nullptr;
    return (ownership == Ownership::kReleased ||
            (ownership == Ownership::kNobody && was_published)) &&
           account->password.Matches(PasswordOf(*credential));
  }

  const v1::Progress::Retiring* RetiringEntry(std::string_view username) const {
    for (const v1::Progress::Retiring& entry : identity_.progress().retiring()) {
      if (entry.username() == username) return &entry;
    }
    return nullptr;
  }

  absl::StatusOr<v1::Rights> Validate() const {
    RETURN_IF_ERROR(rpc::FromProto(identity_.input_error()));
    RETURN_IF_ERROR(ValidateUsername(identity_.user()));
    if (identity_.has_supplied_password()) {
      RETURN_IF_ERROR(ValidatePassword(identity_.supplied_password()));
      if (identity_.has_rotate_every() || identity_.has_retire_deadline()) {
        return Invalid(kRotationRefused, "a supplied password cannot be rotated; remove rotation");
      }
    }
    if (identity_.has_rotate_every() && identity_.rotate_every().seconds() < 1) {
      return Invalid(kInvalidRotation, "rotation.every must be at least one second");
    }
    ASSIGN_OR_RETURN(v1::Rights rights, ResolveRights(identity_.rights()));
    RETURN_IF_ERROR(CheckAllowed(fleet_.request.policy(), identity_.namespace_(), rights));
    return rights;
  }

  // Returns whether the user must be adopted.
  absl::StatusOr<bool> Claim(const std::string& username) {
    const bool is_ours = IsTaggedOurs(username);
    if (!is_ours) {
      const auto claim = fleet_.claims.find(username);
      std::string rival = claim == fleet_.claims.end() ? "" : claim->second;
      if (username == identity_.user() && username != identity_.progress().username() &&
          !identity_.claimed_by().empty()) {
        rival = identity_.claimed_by();
      }
      if (!rival.empty() && rival != owner_.name()) {
        return Refused(kConflict, "user ", Quoted(username), " belongs to AMQPUser ", rival,
                       "; choose another name");
      }
    }
    const bool reclaims = !is_ours && CanReclaim(username);
    const bool adopts =
        !is_ours && !reclaims && identity_.adopt() && AccountOf(username) != nullptr;
    RETURN_IF_ERROR(CheckWritable(username, reclaims || adopts));
    if (adopts) RETURN_IF_ERROR(CheckMayAdopt(fleet_.request.policy(), username));
    if (!is_ours) fleet_.claims[username] = owner_.name();
    return reclaims || adopts;
  }

  v1::User UserFor(const v1::Credential& credential, const v1::Rights& rights, bool adopt) const {
    v1::User user;
    *user.mutable_owner() = owner_;
    user.set_username(UsernameOf(credential));
    user.set_password(PasswordOf(credential));
    *user.mutable_rights() = rights;
    user.set_adopt(adopt);
    user.set_likely_absent(AccountOf(user.username()) == nullptr);
    return user;
  }

  absl::Status PlanCurrent() {
    ASSIGN_OR_RETURN(const v1::Rights rights, Validate());
    auto [current, cause, assumes_unheld] =
        ChooseCredential({.identity = identity_,
                          .history = history_,
                          .rights = rights,
                          .addresses = fleet_.addresses,
                          .owns_plain_name = IsTaggedOurs(identity_.user()),
                          .now = fleet_.now,
                          .new_password = fleet_.new_password});
    const bool is_new = cause != v1::Plan::CAUSE_UNSPECIFIED;
    const std::string username = UsernameOf(current);
    RETURN_IF_ERROR(ValidateUsername(username));
    ASSIGN_OR_RETURN(const bool adopt, Claim(username));

    v1::User user = UserFor(current, rights, adopt);
    for (std::string& what : Drift(user, AccountOf(username))) plan_.add_drift(std::move(what));
    if (!plan_.drift().empty() || !identity_.progress().proven() ||
        current.secret_name() != identity_.progress().secret_name()) {
      *plan_.mutable_ensure() = std::move(user);
    }
    if (std::string encoded = EncodeRights(rights); !RecordsRights(current, rights, encoded)) {
      plan_.set_rights_changed(!is_new);
      current.set_rights(std::move(encoded));
    }
    if (!is_new) {
      current.clear_data();
      (*current.mutable_data())["username"] = username;
    }
    ReviewAt(RotationDue(identity_, current));
    plan_.set_cause(cause);
    plan_.set_assumes_unheld(assumes_unheld);
    plan_.set_last_serial(std::max(history_.last_serial(), current.serial()));
    *plan_.mutable_current() = std::move(current);

    if (identity_.has_supplied_password() && !identity_.rotate().empty() &&
        identity_.rotate() != plan_.current().rotated_for()) {
      return Invalid(kRotationRefused,
                     "a supplied password cannot be rotated; change the password in its Secret, "
                     "or remove the lockstep.dev/rotate annotation");
    }
    return absl::OkStatus();
  }

  void ReviewAt(absl::Time time) {
    if (time == absl::InfiniteFuture()) return;
    if (!plan_.has_review_at() || time < rpc::FromProto(plan_.review_at())) {
      *plan_.mutable_review_at() = rpc::ToProto(time);
    }
  }

  // The user as its credential recorded it, if the broker has it otherwise.
  std::optional<v1::User> Restore(const std::string& username) const {
    const v1::Credential* credential = history_.OfUser(username);
    if (credential == nullptr) return std::nullopt;
    const absl::StatusOr<v1::Rights> rights = DecodeRights(credential->rights());
    const bool adopt = CanReclaim(username);
    if (!rights.ok() || !CheckWritable(username, adopt).ok() ||
        !CheckAllowed(fleet_.request.policy(), identity_.namespace_(), *rights).ok()) {
      return std::nullopt;
    }
    v1::User user = UserFor(*credential, *rights, adopt);
    if (Drift(user, AccountOf(username)).empty()) return std::nullopt;
    return user;
  }

  // Oldest first.
  std::vector<std::string> AllUsernames() const {
    std::set<std::string> names = history_.usernames();
    const auto tagged = fleet_.usernames_by_tag.find(OwnerTag(owner_));
    if (tagged != fleet_.usernames_by_tag.end()) {
      names.insert(tagged->second.begin(), tagged->second.end());
    }
    std::vector<std::string> sorted(names.begin(), names.end());
    std::ranges::stable_sort(sorted, {}, [&](const std::string& username) {
      const v1::Credential* credential = history_.OfUser(username);
      return credential == nullptr ? 0 : credential->serial();
    });
    return sorted;
  }

  void PlanRetirements() {
    const bool lives = identity_.fate() == v1::Identity::FATE_UNSPECIFIED;
    const std::string& staying =
        plan_.has_current() ? UsernameOf(plan_.current()) : identity_.progress().username();
    // A mistake in the spec must not keep a broker that was emptied from being repaired.
    if (lives && !plan_.has_current()) {
      if (std::optional<v1::User> user = Restore(staying)) {
        for (std::string& what : Drift(*user, AccountOf(staying))) plan_.add_drift(std::move(what));
        *plan_.mutable_ensure() = *std::move(user);
      }
    }
    // Nothing goes until its successor is published, and the broker has been seen to match it.
    const bool may_remove = !lives || (plan_.has_current() && !plan_.has_ensure());
    for (const std::string& username : AllUsernames()) {
      if (!lives || username != staying) RetireUser(username, may_remove);
    }
    if (!plan_.has_current()) return;
    for (const v1::Credential* credential : history_.credentials()) {
      if (UsernameOf(*credential) != staying) continue;
      if (credential->secret_name() == plan_.current().secret_name()) continue;
      RetireSecret(credential->secret_name(), staying, may_remove);
    }
    for (const std::string& copy : identity_.copies()) {
      if (copy != identity_.wanted_copy()) RetireSecret(copy, staying, may_remove);
    }
  }

  void RetireSecret(const std::string& name, const std::string& staying, bool may_remove) {
    v1::Retirement& retirement = *plan_.add_retirements();
    retirement.set_id("secret/" + name);
    retirement.set_username(staying);
    retirement.set_user_stays(true);
    retirement.add_secret_names(name);
    retirement.set_step(may_remove ? v1::Retirement::STEP_REMOVE_UNLESS_HELD
                                   : v1::Retirement::STEP_WAIT);
  }

  // Includes those that are lost, since pods may still name them.
  std::set<std::string> SecretNamesOf(const std::string& username) const {
    std::set<std::string> names;
    for (const v1::Credential* credential : history_.credentials()) {
      if (UsernameOf(*credential) == username) names.insert(credential->secret_name());
    }
    if (const v1::Progress::Retiring* entry = RetiringEntry(username)) {
      names.insert(entry->secret_names().begin(), entry->secret_names().end());
    }
    const v1::Progress& progress = identity_.progress();
    if (username == progress.username()) names.insert(progress.secret_name());
    return names;
  }

  bool IsOverdue(const std::string& username) {
    const v1::Progress::Retiring* entry = RetiringEntry(username);
    if (entry == nullptr || !entry->has_since() || !identity_.has_retire_deadline()) return false;
    const absl::Time deadline =
        rpc::FromProto(entry->since()) + rpc::FromProto(identity_.retire_deadline());
    if (fleet_.now < deadline) ReviewAt(deadline);
    return fleet_.now >= deadline;
  }

  void RetireUser(const std::string& username, bool may_remove) {
    const v1::Identity::Fate fate = identity_.fate();
    const bool retains = fate == v1::Identity::FATE_RETAINED;
    const bool at_once =
        retains || fate == v1::Identity::FATE_REVOKED || (may_remove && IsOverdue(username));

    v1::Retirement& retirement = *plan_.add_retirements();
    retirement.set_id("user/" + username);
    retirement.set_username(username);
    retirement.set_step(at_once      ? v1::Retirement::STEP_REMOVE
                        : may_remove ? v1::Retirement::STEP_REMOVE_UNLESS_HELD
                                     : v1::Retirement::STEP_WAIT);
    if (!retains) {
      for (const std::string& name : SecretNamesOf(username)) retirement.add_secret_names(name);
    }
    if (!at_once) {
      if (auto user = Restore(username)) *retirement.mutable_restore() = *std::move(user);
    }

    const bool adopt = !retains && CanReclaim(username);
    if (AccountOf(username) == nullptr || !CheckWritable(username, adopt).ok()) return;
    v1::Removal& removal = *retirement.mutable_removal();
    *removal.mutable_owner() = owner_;
    removal.set_username(username);
    removal.set_adopt(adopt);
    const bool ignores_connections = at_once || fate == v1::Identity::FATE_DELETED_WITH_NAMESPACE;
    removal.set_mode(retains               ? v1::Removal::MODE_RELEASE
                     : ignores_connections ? v1::Removal::MODE_DELETE
                                           : v1::Removal::MODE_DELETE_IF_IDLE);
  }

  Fleet& fleet_;
  const v1::Identity& identity_;
  const History history_;
  v1::Owner owner_;
  v1::Plan& plan_;
};

// On an emptied broker, a name goes back to whoever published it, or else to whoever stored it.
void AddClaims(Fleet& fleet) {
  const auto claim = [&](const std::string& username, const v1::Identity& identity) {
    if (!username.empty()) fleet.claims.try_emplace(username, NameOf(identity));
  };
  for (const v1::Identity& identity : fleet.request.identities()) {
    claim(identity.progress().username(), identity);
  }
  for (const v1::Identity& identity : fleet.request.identities()) {
    if (!CheckAllowed(fleet.request.policy(), identity.namespace_(), {}).ok()) continue;
    for (const v1::Credential& credential : identity.credentials()) {
      claim(UsernameOf(credential), identity);
    }
  }
}

}  // namespace

std::vector<std::string> UsernamesToRead(const v1::PlanCredentialsRequest& request) {
  std::set<std::string> names;
  for (const v1::Identity& identity : request.identities()) {
    const History history(identity);
    names.insert(history.usernames().begin(), history.usernames().end());
    if (ValidateUsername(identity.user()).ok()) names.insert(identity.user());
  }
  return {names.begin(), names.end()};
}

absl::StatusOr<v1::PlanCredentialsResponse> PlanCredentials(
    const v1::PlanCredentialsRequest& request, const Accounts& accounts, absl::Time now,
    const std::function<std::string()>& new_password) {
  if (request.installation().empty()) return Invalid(kInvalidRequest, "installation is required");
  const v1::Listeners& listeners = request.broker().amqp();
  ASSIGN_OR_RETURN(std::vector<HostPort> hosts, ParseHosts(listeners));
  Fleet fleet{.request = request,
              .accounts = accounts,
              .addresses = {std::move(hosts), listeners.tls(), listeners.trust().ca_pem()},
              .now = now,
              .new_password = new_password};
  for (const auto& [username, account] : accounts) {
    for (const std::string& tag : account.tags) {
      if (tag.starts_with(kTagPrefix)) fleet.usernames_by_tag[tag].push_back(username);
    }
  }
  AddClaims(fleet);

  v1::PlanCredentialsResponse response;
  for (const v1::Identity& identity : request.identities()) {
    if (identity.name().empty() || identity.uid().empty()) {
      return Invalid(kInvalidRequest, "every identity needs a name and a uid");
    }
    v1::Plan& plan = *response.add_plans();
    Planner(fleet, identity, plan).Run();
    RETURN_IF_ERROR(rpc::Hold(plan.ByteSizeLong()));
  }
  return response;
}

}  // namespace lockstep::amqp
