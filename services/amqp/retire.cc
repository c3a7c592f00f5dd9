#include "services/amqp/retire.h"

#include <algorithm>
#include <map>
#include <set>

#include "lib/rpc/convert.h"
#include "services/amqp/credential.h"
#include "services/amqp/reasons.h"

namespace lockstep::amqp {
namespace {

class Retirer {
 public:
  Retirer(const IdentityUsers& users, absl::Time now, v1::Plan& plan)
      : users_(users),
        identity_(users.identity()),
        history_(users.history()),
        now_(now),
        plan_(plan),
        lives_(identity_.fate() == v1::Identity::FATE_UNSPECIFIED),
        // Only retirements can end this error, so it must not stop them.
        makes_room_(plan.error().reason() == kTooManyCredentials),
        // Nothing goes until its successor is published, and the broker has been seen to match it.
        may_remove_(!lives_ || identity_.move().role() == v1::Move::ROLE_REPLACED ||
                    ((plan.has_current() || makes_room_) && !plan.has_ensure())),
        staying_(plan.has_current() ? UsernameOf(plan.current())
                                    : identity_.progress().username()) {}

  void Run(std::span<const std::string> tagged) {
    for (const std::string& username : AllUsernames(tagged)) {
      if (!lives_ || username != staying_) RetireUser(username);
    }
    if (plan_.has_current()) {
      RetireOutdatedCredentials(plan_.current());
      for (const std::string& copy : identity_.copies()) {
        if (copy != identity_.wanted_copy()) RetireSecret("secret/" + copy).add_secret_names(copy);
      }
    } else if (makes_room_ && history_.published() != nullptr) {
      RetireOutdatedCredentials(*history_.published());
    }
  }

 private:
  // Oldest first.
  std::vector<std::string> AllUsernames(std::span<const std::string> tagged) const {
    std::set<std::string> names = history_.usernames();
    // A tag alone does not say whether a user that is known elsewhere is a copy, or that very user.
    for (const std::string& username : tagged) {
      if (!history_.IsAlsoElsewhere(username)) names.insert(username);
    }
    if (!plan_.ensure().predecessor().empty()) names.insert(plan_.ensure().predecessor());
    std::vector<std::string> sorted(names.begin(), names.end());
    std::ranges::stable_sort(sorted, {}, [&](const std::string& username) {
      const v1::Credential* credential = history_.OfUser(username);
      return credential == nullptr ? 0 : credential->serial();
    });
    return sorted;
  }

  v1::Removal RemovalOf(const std::string& username, v1::Removal::Mode mode) const {
    v1::Removal removal;
    *removal.mutable_owner() = users_.owner();
    removal.set_username(username);
    removal.set_mode(mode);
    return removal;
  }

  v1::Retirement& RetireSecret(const std::string& id) {
    v1::Retirement& retirement = *plan_.add_retirements();
    retirement.set_id(id);
    retirement.set_username(staying_);
    retirement.set_user_stays(true);
    retirement.set_step(may_remove_ ? v1::Retirement::STEP_REMOVE_UNLESS_HELD
                                    : v1::Retirement::STEP_WAIT);
    return retirement;
  }

  // A dropped vhost goes together with the credentials that point clients at it.
  void RetireOutdatedCredentials(const v1::Credential& current) {
    std::vector<const v1::Credential*> outdated = history_.credentials();
    std::erase_if(outdated, [&](const v1::Credential* credential) {
      return UsernameOf(*credential) != staying_ ||
             credential->secret_name() == current.secret_name();
    });
    if (outdated.empty()) return;
    const absl::StatusOr<v1::Rights> rights = DecodeRights(current.rights());
    if (!rights.ok()) return;

    std::map<std::string, v1::Retirement*> by_vhost;
    for (const v1::Vhost& vhost : users_.DroppedVhosts(staying_, *rights)) {
      v1::Retirement& retirement = RetireSecret("vhost/" + vhost.name());
      *retirement.mutable_removal() = RemovalOf(staying_, v1::Removal::MODE_LEAVE_VHOST_IF_IDLE);
      retirement.mutable_removal()->set_vhost(vhost.name());
      by_vhost[vhost.name()] = &retirement;
    }
    for (const v1::Credential* credential : outdated) {
      const std::string& name = credential->secret_name();
      const auto shared = by_vhost.find(VhostOf(*credential));
      (shared != by_vhost.end() ? *shared->second : RetireSecret("secret/" + name))
          .add_secret_names(name);
    }
  }

  // Includes those that are lost, since pods may still name them.
  std::set<std::string> SecretNamesOf(const std::string& username) const {
    std::set<std::string> names;
    for (const v1::Credential* credential : history_.credentials()) {
      if (UsernameOf(*credential) == username) names.insert(credential->secret_name());
    }
    if (const v1::Progress::Retiring* entry = users_.RetiringEntry(username)) {
      names.insert(entry->secret_names().begin(), entry->secret_names().end());
    }
    const v1::Progress& progress = identity_.progress();
    if (username == progress.username()) names.insert(progress.secret_name());
    return names;
  }

  // Whoever reads the Secret that supplies the password now may as well have the current user.
  std::set<std::string> PasswordSourcesOf(const std::string& username) const {
    std::set<std::string> names;
    for (const v1::Credential* credential : history_.credentials()) {
      if (UsernameOf(*credential) != username) continue;
      names.insert(credential->password_sources().begin(), credential->password_sources().end());
    }
    if (lives_) {
      names.erase(identity_.password_source());
      return names;
    }
    // Should the two brokers be one, whatever holds its namesake holds this user.
    for (const v1::Move::UserElsewhere& user : identity_.move().users_elsewhere()) {
      if (user.username() != username) continue;
      names.insert(user.secret_names().begin(), user.secret_names().end());
    }
    return names;
  }

  // From its first credential for this broker until its successor was published.
  v1::Period PeriodOf(const std::string& username) const {
    v1::Period period;
    const auto& credentials = history_.credentials();
    const auto first = std::ranges::find_if(
        credentials, [&](const auto* credential) { return UsernameOf(*credential) == username; });
    if (first != credentials.end()) *period.mutable_start_time() = (*first)->issued_at();
    const v1::Progress::Retiring* entry = users_.RetiringEntry(username);
    if (entry != nullptr && entry->has_since()) {
      // That time is rounded up, and what is made at once for the successor must not count.
      *period.mutable_end_time() = rpc::ToProto(rpc::FromProto(entry->since()) - absl::Seconds(1));
    }
    return period;
  }

  bool IsOverdue(const std::string& username) {
    const v1::Progress::Retiring* entry = users_.RetiringEntry(username);
    if (entry == nullptr || !entry->has_since() || !identity_.has_retire_deadline()) return false;
    const absl::Time deadline =
        rpc::FromProto(entry->since()) + rpc::FromProto(identity_.retire_deadline());
    if (now_ < deadline) ReviewAt(deadline, plan_);
    return now_ >= deadline;
  }

  void RetireUser(const std::string& username) {
    const bool retains = identity_.fate() == v1::Identity::FATE_RETAINED;
    const bool revokes = identity_.fate() == v1::Identity::FATE_REVOKED;
    const bool at_once = retains || revokes || (may_remove_ && IsOverdue(username));
    const bool is_kept_for_unseen_clients = lives_ && users_.HasAdoptedPassword(username);

    v1::Retirement& retirement = *plan_.add_retirements();
    retirement.set_id("user/" + username);
    retirement.set_username(username);
    if (at_once) {
      retirement.set_step(v1::Retirement::STEP_REMOVE);
    } else if (is_kept_for_unseen_clients) {
      retirement.set_step(v1::Retirement::STEP_WAIT);
      retirement.set_note(
          "Lockstep cannot see who has this user's password; remove spec.adopt once its clients "
          "have moved to the new Secret");
    } else {
      retirement.set_step(may_remove_ ? v1::Retirement::STEP_REMOVE_UNLESS_HELD
                                      : v1::Retirement::STEP_WAIT);
    }
    if (!retains) {
      for (const std::string& name : SecretNamesOf(username)) retirement.add_secret_names(name);
      for (const auto& name : PasswordSourcesOf(username)) retirement.add_password_sources(name);
    }
    if (!at_once && !is_kept_for_unseen_clients) {
      if (auto user = users_.Restore(username)) *retirement.mutable_restore() = *std::move(user);
    }
    if (lives_ && history_.IsAlsoElsewhere(username)) {
      *retirement.mutable_namesake_period() = PeriodOf(username);
    }
    if (revokes || !users_.HasAnotherKeeper(username)) AddRemoval(at_once, retirement);
  }

  // Whether a credential of ours may still log in as a user that does not have our tag, as after a
  // restore without the old ownerId.
  bool MayStillLogIn(const std::string& username) const {
    const v1::Credential* credential = history_.OfUser(username);
    if (credential == nullptr) return false;
    const bool was_ours = users_.OwnershipOf(username) == Ownership::kOtherInstallation ||
                          (users_.IsUnowned(username) && users_.WasPublished(username));
    return was_ours && !users_.AccountOf(username)->LacksPassword(PasswordOf(*credential));
  }

  void AddRemoval(bool at_once, v1::Retirement& retirement) const {
    const std::string& username = retirement.username();
    const v1::Identity::Fate fate = identity_.fate();
    const bool retains = fate == v1::Identity::FATE_RETAINED;
    const bool adopt = !retains && users_.CanReclaim(username);
    if (users_.AccountOf(username) == nullptr) return;
    // RemoveUsers will refuse it and say why, so that the revocation is not reported as done.
    const bool must_be_tried = fate == v1::Identity::FATE_REVOKED && MayStillLogIn(username);
    if (!users_.CheckWritable(username, adopt).ok() && !must_be_tried) return;

    const bool ignores_connections = at_once || fate == v1::Identity::FATE_DELETED_WITH_NAMESPACE;
    v1::Removal& removal = *retirement.mutable_removal();
    removal = RemovalOf(username, retains               ? v1::Removal::MODE_RELEASE
                                  : ignores_connections ? v1::Removal::MODE_DELETE
                                                        : v1::Removal::MODE_DELETE_IF_IDLE);
    removal.set_adopt(adopt);
    const v1::Credential* credential = history_.OfUser(username);
    if (retains && credential != nullptr) removal.set_password(PasswordOf(*credential));
  }

  const IdentityUsers& users_;
  const v1::Identity& identity_;
  const History& history_;
  const absl::Time now_;
  v1::Plan& plan_;
  const bool lives_;
  const bool makes_room_;
  const bool may_remove_;
  // The username that is current, or else the one that was published last.
  const std::string staying_;
};

}  // namespace

void PlanRetirements(const IdentityUsers& users, std::span<const std::string> tagged,
                     absl::Time now, v1::Plan& plan) {
  Retirer(users, now, plan).Run(tagged);
}

bool RemovesUnrecordedUser(const v1::Retirement& retirement) {
  return retirement.step() == v1::Retirement::STEP_REMOVE_UNLESS_HELD && retirement.has_removal() &&
         retirement.secret_names().empty();
}

void ReviewAt(absl::Time time, v1::Plan& plan) {
  if (time == absl::InfiniteFuture()) return;
  if (!plan.has_review_at() || time < rpc::FromProto(plan.review_at())) {
    *plan.mutable_review_at() = rpc::ToProto(time);
  }
}

}  // namespace lockstep::amqp
