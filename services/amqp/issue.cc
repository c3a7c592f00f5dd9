#include "services/amqp/issue.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "lib/base/crypto.h"
#include "lib/base/text.h"
#include "lib/rpc/convert.h"
#include "services/amqp/validate.h"

namespace lockstep::amqp {
namespace {

using Cause = v1::Plan::Cause;

// Short enough to be a volume's name or a label's value as well.
constexpr size_t kMaxSecretName = 63;
constexpr size_t kUserSuffixLength = 6;
// Far above real use, and far below overflow.
constexpr int kMaxSerial = 1'000'000'000;

bool IsUsable(const v1::Credential& credential) {
  return credential.serial() > 0 && credential.serial() < kMaxSerial &&
         ValidateUsername(UsernameOf(credential)).ok() &&
         ValidatePassword(PasswordOf(credential)).ok();
}

// It tells nothing about the content, and a repeated attempt arrives at the same name.
std::string NextSuffix(const IssueInputs& in) {
  return ShortHash(absl::StrCat(in.identity.uid(), "/", in.history.last_serial() + 1));
}

// Removing the request for a rotation is not a new request.
const std::string& WantedRotation(const IssueInputs& in) {
  if (!in.identity.rotate().empty() || in.history.credentials().empty()) {
    return in.identity.rotate();
  }
  return in.history.credentials().back()->rotated_for();
}

CredentialData Render(const IssueInputs& in, std::string_view username, std::string_view password) {
  return RenderCredential(in.addresses, username, password, in.rights.vhosts(0).name());
}

Choice Issue(const IssueInputs& in, Cause cause, const CredentialData& data) {
  v1::Credential credential;
  credential.set_secret_name(SuffixedName(in.identity.name(), NextSuffix(in), kMaxSecretName));
  credential.set_serial(in.history.last_serial() + 1);
  credential.mutable_data()->insert(data.begin(), data.end());
  credential.mutable_issued_at()->set_seconds(absl::ToUnixSeconds(in.now));
  credential.set_issued_for(in.identity.user());
  credential.set_rotated_for(WantedRotation(in));
  if (const std::string& source = in.identity.password_source(); !source.empty())
    credential.add_password_sources(source);
  credential.set_system_trust(in.addresses.tls && in.addresses.ca_pem.empty());
  return {std::move(credential), cause};
}

// A stored credential with exactly this content, whatever its name.
std::optional<Choice> Reuse(const IssueInputs& in, const CredentialData& data) {
  const v1::Credential* published = in.history.published();
  const auto fits = [&](const v1::Credential* credential) {
    return credential->issued_for() == in.identity.user() && HasData(*credential, data);
  };
  if (published != nullptr && fits(published)) return Choice{*published};
  // The pods that are older than the current Secret keep a dropped vhost, so that Secret must be
  // new.
  const bool drops_vhost = published != nullptr && UsernameOf(*published) == data.at("username") &&
                           !Grants(in.rights, VhostOf(*published));
  for (const v1::Credential* credential : std::views::reverse(in.history.credentials())) {
    if (drops_vhost && credential->serial() <= in.identity.progress().last_serial()) break;
    if (fits(credential)) return Choice{*credential};
  }
  return std::nullopt;
}

// The user and password of `kept`, at today's addresses.
Choice Keep(const IssueInputs& in, const v1::Credential& kept) {
  const CredentialData data = Render(in, UsernameOf(kept), PasswordOf(kept));
  if (std::optional<Choice> stored = Reuse(in, data)) return *std::move(stored);
  Choice choice = Issue(in, v1::Plan::CAUSE_ADDRESS_CHANGED, data);
  *choice.credential.mutable_issued_at() = kept.issued_at();
  choice.credential.set_rotated_for(kept.rotated_for());
  if (!kept.password_sources().empty())
    *choice.credential.mutable_password_sources() = kept.password_sources();
  return choice;
}

bool HasUsersElsewhere(const IssueInputs& in) {
  return !in.identity.move().users_elsewhere().empty();
}

Cause WhyNoneYet(const IssueInputs& in) {
  if (HasUsersElsewhere(in) && in.identity.progress().username().empty()) {
    return v1::Plan::CAUSE_MOVED;
  }
  if (in.succeeds_plain_name) return v1::Plan::CAUSE_ADOPTED;
  const v1::Progress& progress = in.identity.progress();
  const bool published_is_lost =
      !progress.secret_name().empty() && in.history.OfUser(progress.username()) == nullptr;
  const bool owned_is_lost = in.owns_plain_name && in.history.OfUser(in.identity.user()) == nullptr;
  if (published_is_lost || owned_is_lost) return v1::Plan::CAUSE_CREDENTIAL_LOST;
  return in.history.credentials().empty() ? v1::Plan::CAUSE_FIRST : v1::Plan::CAUSE_RENAMED;
}

// Whether the user of `latest` is published, and is to lose a vhost that one of its credentials
// names. Workloads may still use the outdated ones.
bool LosesAVhost(const IssueInputs& in, const v1::Credential& latest) {
  if (UsernameOf(latest) != in.identity.progress().username()) return false;
  return std::ranges::any_of(in.history.credentials(), [&](const v1::Credential* credential) {
    const std::string_view vhost = VhostOf(*credential);
    if (UsernameOf(*credential) != UsernameOf(latest) || Grants(in.rights, vhost)) return false;
    return credential == &latest ||
           Grants(DecodeRights(latest.rights()).value_or(v1::Rights()), vhost);
  });
}

std::optional<Cause> WhyReplace(const IssueInputs& in, const v1::Credential& latest) {
  const v1::Progress& progress = in.identity.progress();
  const bool is_published = UsernameOf(latest) == progress.username();
  const bool is_successor = latest.serial() > progress.last_serial();
  if (in.succeeds_plain_name && UsernameOf(latest) == in.identity.user()) {
    return v1::Plan::CAUSE_ADOPTED;
  }
  // Falling back on a predecessor would revive a password that was rotated out.
  if (in.history.IsPublishedElsewhere() && !is_successor) return v1::Plan::CAUSE_MOVED;
  if (!progress.secret_name().empty() && in.history.published() == nullptr && !is_published &&
      !is_successor) {
    return v1::Plan::CAUSE_CREDENTIAL_LOST;
  }
  if (latest.rotated_for() != WantedRotation(in)) return v1::Plan::CAUSE_ROTATION_REQUESTED;
  // A successor that cannot be proven must not get successors of its own as time passes.
  if (!is_published) return std::nullopt;
  if (in.now >= RotationDue(in.identity, latest)) return v1::Plan::CAUSE_ROTATION_DUE;
  if (progress.held() && LosesAVhost(in, latest)) return v1::Plan::CAUSE_VHOST_DROPPED;
  return std::nullopt;
}

Choice ChooseGenerated(const IssueInputs& in) {
  const std::string& user = in.identity.user();
  const v1::Credential* latest = in.history.IssuedFor(user);
  const std::optional<Cause> cause = latest == nullptr ? WhyNoneYet(in) : WhyReplace(in, *latest);
  if (!cause.has_value()) {
    Choice kept = Keep(in, *latest);
    kept.assumes_unheld = LosesAVhost(in, *latest);
    return kept;
  }

  // A user has one password, so a name that anyone may still hold cannot be given a new one.
  const bool name_is_taken =
      in.owns_plain_name || in.succeeds_plain_name || in.history.usernames().contains(user);
  // Holders name only the user, so after a move the name must say which broker they hold.
  const bool name_is_free = latest == nullptr && !name_is_taken && !HasUsersElsewhere(in);
  const std::string username =
      name_is_free ? user : absl::StrCat(user, "-", NextSuffix(in).substr(0, kUserSuffixLength));
  return Issue(in, *cause, Render(in, username, in.new_password()));
}

Choice ChooseSupplied(const IssueInputs& in) {
  const std::string& user = in.identity.user();
  const std::string& password = in.identity.supplied_password();
  const CredentialData data = Render(in, user, password);
  if (std::optional<Choice> stored = Reuse(in, data)) return *std::move(stored);
  const v1::Credential* earlier = in.history.OfUser(user);
  if (earlier == nullptr) return Issue(in, WhyNoneYet(in), data);
  if (PasswordOf(*earlier) == password) return Keep(in, *earlier);
  return Issue(in, v1::Plan::CAUSE_PASSWORD_SUPPLIED, data);
}

}  // namespace

History::History(const v1::Identity& identity) : identity_(identity) {
  const v1::Progress& progress = identity.progress();
  last_serial_ = std::clamp(progress.last_serial(), 0, kMaxSerial);
  for (const v1::Credential& credential : identity.credentials()) {
    if (!IsUsable(credential)) continue;
    credentials_.push_back(&credential);
    usernames_.insert(UsernameOf(credential));
    last_serial_ = std::max(last_serial_, credential.serial());
    if (credential.secret_name() == progress.secret_name()) published_ = &credential;
  }
  std::ranges::sort(credentials_, {}, [](const v1::Credential* credential) {
    return std::tuple(credential->serial(), credential->issued_at().seconds(),
                      std::string_view(credential->secret_name()));
  });
  const auto remember = [&](const std::string& username) {
    if (ValidateUsername(username).ok()) usernames_.insert(username);
  };
  if (!progress.username().empty()) remember(progress.username());
  for (const v1::Progress::Retiring& retiring : progress.retiring()) remember(retiring.username());
  for (const v1::Move::UserElsewhere& user : identity.move().users_elsewhere()) {
    if (user.last_serial() < kMaxSerial) last_serial_ = std::max(last_serial_, user.last_serial());
  }
}

bool History::IsAlsoElsewhere(std::string_view username) const {
  return std::ranges::any_of(identity_.move().users_elsewhere(),
                             [&](const auto& user) { return user.username() == username; });
}

bool History::IsPublishedElsewhere() const {
  return std::ranges::any_of(identity_.move().users_elsewhere(),
                             &v1::Move::UserElsewhere::published);
}

const v1::Credential* History::OfUser(std::string_view username) const {
  for (const v1::Credential* credential : std::views::reverse(credentials_)) {
    if (UsernameOf(*credential) != username) continue;
    // A revert publishes an older credential again, which outdates those in between.
    const bool is_outdated = published_ != nullptr && UsernameOf(*published_) == username &&
                             credential->serial() <= identity_.progress().last_serial();
    return is_outdated ? published_ : credential;
  }
  return nullptr;
}

const v1::Credential* History::IssuedFor(std::string_view user) const {
  for (const v1::Credential* credential : std::views::reverse(credentials_)) {
    if (credential->issued_for() == user) return OfUser(UsernameOf(*credential));
  }
  return nullptr;
}

Choice ChooseCredential(const IssueInputs& in) {
  return in.identity.has_supplied_password() ? ChooseSupplied(in) : ChooseGenerated(in);
}

absl::Time RotationDue(const v1::Identity& identity, const v1::Credential& credential) {
  if (!identity.has_rotate_every()) return absl::InfiniteFuture();
  return rpc::FromProto(credential.issued_at()) + rpc::FromProto(identity.rotate_every());
}

}  // namespace lockstep::amqp
