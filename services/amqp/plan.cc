#include "services/amqp/plan.h"

#include <algorithm>
#include <optional>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "google/protobuf/util/message_differencer.h"
#include "lib/rpc/convert.h"
#include "lib/rpc/load.h"
#include "services/amqp/adoption.h"
#include "services/amqp/credential.h"
#include "services/amqp/holds.h"
#include "services/amqp/identity_users.h"
#include "services/amqp/issue.h"
#include "services/amqp/reasons.h"
#include "services/amqp/retire.h"
#include "services/amqp/validate.h"

namespace lockstep::amqp {
namespace {

// As many as an AMQPUser's status can list.
constexpr size_t kMostCredentials = 32;
constexpr int kMostPasswordSources = 16;

// What all identities of one request share.
struct Fleet {
  const v1::PlanCredentialsRequest& request;
  const Accounts& accounts;
  // Without them no credential can be issued, but users are still repaired and removed.
  absl::StatusOr<Addresses> addresses;
  absl::Time now;
  const std::function<std::string()>& new_password;
  absl::flat_hash_map<std::string_view, std::vector<std::string>> usernames_by_tag;
  // Which identity a username goes to while the broker shows no owner for it.
  absl::flat_hash_map<std::string, std::string> claims;
};

bool RecordsRights(const v1::Credential& credential, const v1::Rights& rights,
                   const std::string& encoded) {
  if (credential.rights() == encoded) return true;
  const absl::StatusOr<v1::Rights> recorded = DecodeRights(credential.rights());
  return recorded.ok() && google::protobuf::util::MessageDifferencer::Equals(*recorded, rights);
}

// Adds a Secret to which the reference has moved while the password stayed the same. Returns
// whether it did. A credential without any source is left alone, so that an upgrade writes nothing.
bool NotePasswordSource(const std::string& source, v1::Credential& credential) {
  auto& sources = *credential.mutable_password_sources();
  if (source.empty() || sources.empty() || std::ranges::count(sources, source) > 0) return false;
  if (sources.size() >= kMostPasswordSources) sources.erase(sources.begin());
  credential.add_password_sources(source);
  return true;
}

v1::Plan::Repair RepairIn(const v1::Plan& plan, const v1::Progress& progress) {
  const bool is_published =
      plan.has_current() && plan.current().secret_name() == progress.secret_name();
  if (!is_published || plan.drift().empty() || plan.rights_changed()) {
    return v1::Plan::REPAIR_UNSPECIFIED;
  }
  const bool has_vanished = plan.ensure().likely_absent();
  return progress.proven() || has_vanished ? v1::Plan::REPAIR_CERTAIN : v1::Plan::REPAIR_POSSIBLE;
}

v1::Plan::Ending EndingOf(const v1::Identity& identity) {
  if (identity.fate() == v1::Identity::FATE_UNSPECIFIED || identity.has_move()) {
    return v1::Plan::ENDING_UNSPECIFIED;
  }
  return identity.fate() == v1::Identity::FATE_RETAINED ? v1::Plan::ENDING_KEEP_SECRETS
                                                        : v1::Plan::ENDING_DELETE_SECRETS;
}

// So it is when publishing `username` changes a copy in place, or ends a move that keeps the name.
bool OnlyAgeTellsPodsApart(const v1::Identity& identity, const std::string& username) {
  const auto copy = identity.copy_usernames().find(identity.wanted_copy());
  if (copy != identity.copy_usernames().end() && copy->second != username) return true;
  return std::ranges::any_of(identity.move().users_elsewhere(), [&](const auto& user) {
    return user.published() && user.username() == username;
  });
}

class Planner {
 public:
  Planner(Fleet& fleet, const v1::Identity& identity, v1::Plan& plan)
      : fleet_(fleet),
        users_(fleet.request, fleet.accounts, identity),
        identity_(identity),
        history_(users_.history()),
        plan_(plan) {}

  void Run() {
    plan_.set_last_serial(history_.last_serial());
    if (identity_.fate() == v1::Identity::FATE_UNSPECIFIED) {
      // A broker that is being left issues nothing, but may have to make room for one that does.
      const absl::Status status = BelongsHere() ? PlanCurrent() : CheckRoomForAnother();
      if (!status.ok()) *plan_.mutable_error() = rpc::ToProto(status);
      if (!plan_.has_current()) KeepPublishedUserWorking();
    }
    PlanRetirements(users_, TaggedUsernames(), fleet_.now, plan_);
    for (v1::Retirement& retirement : *plan_.mutable_retirements()) {
      *retirement.mutable_hold() = HoldOn(identity_, plan_, retirement, fleet_.now);
    }
    if (plan_.assumes_unheld()) *plan_.mutable_published_hold() = HoldOnPublished(identity_);
    plan_.set_assumes_complete(MayHaveBeenRestored());
    plan_.set_repair(RepairIn(plan_, identity_.progress()));
    plan_.set_ending(EndingOf(identity_));
    plan_.set_publish_at_whole_second(
        plan_.has_current() && OnlyAgeTellsPodsApart(identity_, UsernameOf(plan_.current())));
  }

 private:
  bool BelongsHere() const { return identity_.move().role() == v1::Move::ROLE_UNSPECIFIED; }

  // The destination may be this very broker under another name, so only it goes by the tag.
  std::span<const std::string> TaggedUsernames() const {
    if (!BelongsHere()) return {};
    const auto tagged = fleet_.usernames_by_tag.find(OwnerTag(users_.owner()));
    if (tagged == fleet_.usernames_by_tag.end()) return {};
    return tagged->second;
  }

  // A restored identity has no progress, like a new one. If it was rotated, no user of its plain
  // name gives it away either. Only signs of a past make it worth the caller's search.
  bool MayHaveBeenRestored() const {
    const v1::Progress& progress = identity_.progress();
    if (progress.last_serial() > 0 || progress.credentials_complete()) return false;
    return !identity_.rotate().empty() || identity_.has_rotate_every() ||
           !history_.credentials().empty();
  }

  // A mistake in the spec must not keep a broker that was emptied from being repaired.
  void KeepPublishedUserWorking() {
    std::optional<v1::User> user = users_.Restore(identity_.progress().username());
    if (!user.has_value()) return;
    for (std::string& what : users_.Drift(*user)) plan_.add_drift(std::move(what));
    *plan_.mutable_ensure() = *std::move(user);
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

  // Empty if no other identity has the name, while the broker shows no owner for it.
  std::string RivalFor(const std::string& username) const {
    const bool is_published_by_another = username == identity_.user() &&
                                         username != identity_.progress().username() &&
                                         !identity_.claimed_by().empty();
    const auto claim = fleet_.claims.find(username);
    std::string rival = claim == fleet_.claims.end() ? "" : claim->second;
    if (is_published_by_another) rival = identity_.claimed_by();
    return rival == users_.owner().name() ? "" : rival;
  }

  enum class Takeover { kNone, kReclaim, kAdopt };

  // Makes the name this identity's within the request, and says how its user is to be taken.
  absl::StatusOr<Takeover> Claim(const std::string& username) {
    if (users_.IsTaggedOurs(username)) {
      RETURN_IF_ERROR(users_.CheckWritable(username, /*adopt=*/false));
      return Takeover::kNone;
    }
    if (const std::string rival = RivalFor(username); !rival.empty()) {
      return Refused(kConflict, "user ", Quoted(username), " belongs to AMQPUser ", rival,
                     "; choose another name");
    }
    Takeover takeover = Takeover::kNone;
    if (users_.CanReclaim(username)) {
      takeover = Takeover::kReclaim;
    } else if (identity_.adopt() && users_.AccountOf(username) != nullptr) {
      takeover = Takeover::kAdopt;
    }
    RETURN_IF_ERROR(users_.CheckWritable(username, takeover != Takeover::kNone));
    if (takeover == Takeover::kAdopt) RETURN_IF_ERROR(CheckMayAdopt(users_.policy(), username));
    fleet_.claims[username] = users_.owner().name();
    return takeover;
  }

  // Whatever keeps asking for new credentials, such as a controller that deletes each Secret, their
  // number stays bounded.
  absl::Status CheckRoomForAnother() const {
    const size_t here = std::max(history_.credentials().size(), history_.usernames().size());
    const size_t elsewhere = identity_.move().users_elsewhere().size();
    if (here + elsewhere < kMostCredentials) return absl::OkStatus();
    return Refused(kTooManyCredentials, "no credential is issued while ", kMostCredentials,
                   " earlier ones remain; release what holds them, or stop what deletes them");
  }

  absl::Status PlanCurrent() {
    ASSIGN_OR_RETURN(const v1::Rights rights, Validate());
    RETURN_IF_ERROR(fleet_.addresses.status());
    const bool succeeds_adopted_user = AdoptsWithoutPassword(users_);
    if (succeeds_adopted_user) RETURN_IF_ERROR(Claim(identity_.user()).status());
    auto [current, cause, assumes_unheld] =
        ChooseCredential({.identity = identity_,
                          .history = history_,
                          .rights = rights,
                          .addresses = *fleet_.addresses,
                          .owns_plain_name = users_.IsTaggedOurs(identity_.user()),
                          .succeeds_plain_name = succeeds_adopted_user,
                          .now = fleet_.now,
                          .new_password = fleet_.new_password});
    const bool is_new = cause != v1::Plan::CAUSE_UNSPECIFIED;
    if (is_new) RETURN_IF_ERROR(CheckRoomForAnother());
    const std::string username = UsernameOf(current);
    RETURN_IF_ERROR(ValidateUsername(username));
    ASSIGN_OR_RETURN(const Takeover takeover, Claim(username));
    // A user that was adopted without its password has our tag, but still has its old clients.
    const bool was_only_tagged =
        users_.RetiringEntry(username) != nullptr && users_.HasAdoptedPassword(username);
    if (takeover == Takeover::kAdopt || was_only_tagged) {
      RETURN_IF_ERROR(CheckAdoptionKeepsLogins(users_, current, rights));
    }

    v1::User user = users_.UserFor(current, rights, takeover != Takeover::kNone);
    if (succeeds_adopted_user) user.set_predecessor(identity_.user());
    if (history_.IsAlsoElsewhere(username)) user.set_keeper(identity_.move().broker());
    for (std::string& what : users_.Drift(user)) plan_.add_drift(std::move(what));
    if (!plan_.drift().empty() || !identity_.progress().proven() ||
        current.secret_name() != identity_.progress().secret_name()) {
      *plan_.mutable_ensure() = std::move(user);
    }
    if (std::string encoded = EncodeRights(rights); !RecordsRights(current, rights, encoded)) {
      plan_.set_rights_changed(!is_new);
      current.set_rights(std::move(encoded));
    }
    if (NotePasswordSource(identity_.password_source(), current)) plan_.set_rights_changed(!is_new);
    if (!is_new) {
      current.clear_data();
      (*current.mutable_data())["username"] = username;
    }
    ReviewAt(RotationDue(identity_, current), plan_);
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

  Fleet& fleet_;
  const IdentityUsers users_;
  const v1::Identity& identity_;
  const History& history_;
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

absl::StatusOr<Addresses> AddressesOf(const v1::Listeners& listeners) {
  ASSIGN_OR_RETURN(std::vector<HostPort> hosts, ParseHosts(listeners));
  return Addresses{std::move(hosts), listeners.tls(), listeners.trust().ca_pem()};
}

// Null unless the identity has a claim to the user, and a password that it should have.
const std::string* ExpectedPassword(const IdentityUsers& users, const std::string& username) {
  const v1::Identity& identity = users.identity();
  const bool was_ours = users.OwnershipOf(username) == Ownership::kReleased ||
                        (users.IsUnowned(username) && users.WasPublished(username));
  const bool is_adoptable = users.IsUnowned(username) ||
                            (users.IsTaggedOurs(username) && users.HasAdoptedPassword(username));
  const bool may_adopt =
      identity.adopt() && is_adoptable && CheckMayAdopt(users.policy(), username).ok();
  const v1::Credential* credential = users.history().OfUser(username);
  if (credential != nullptr && (was_ours || users.IsTaggedOurs(username))) {
    return &PasswordOf(*credential);
  }
  if (!may_adopt) return nullptr;
  if (username == identity.user() && identity.has_supplied_password()) {
    return &identity.supplied_password();
  }
  return credential == nullptr ? nullptr : &PasswordOf(*credential);
}

}  // namespace

std::vector<HiddenPassword> HiddenPasswords(const v1::PlanCredentialsRequest& request,
                                            const Accounts& accounts) {
  const auto shows_hash = [](const auto& entry) { return entry.second.password.has_value(); };
  if (std::ranges::all_of(accounts, shows_hash)) return {};
  std::vector<HiddenPassword> all;
  absl::flat_hash_set<std::string> seen;
  for (const v1::Identity& identity : request.identities()) {
    const IdentityUsers users(request, accounts, identity);
    std::set<std::string> usernames = users.history().usernames();
    usernames.insert(identity.user());
    for (const std::string& username : usernames) {
      const Account* account = users.AccountOf(username);
      if (account == nullptr || account->password.has_value()) continue;
      const std::string* expected = ExpectedPassword(users, username);
      if (expected == nullptr || !ValidatePassword(*expected).ok()) continue;
      if (!seen.insert(username).second) continue;
      const bool decides_ownership =
          !users.IsTaggedOurs(username) || users.HasAdoptedPassword(username);
      all.push_back({username, Secret(*expected), decides_ownership});
    }
  }
  return all;
}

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
  Fleet fleet{.request = request,
              .accounts = accounts,
              .addresses = AddressesOf(request.broker().amqp()),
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
