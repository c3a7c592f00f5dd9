#include "gateway/amqp/observe.h"

#include "gateway/amqp/held_by.h"
#include "lib/rpc/convert.h"
#include "lib/view/conditions.h"

namespace lockstep::gateway::identities {
namespace {

void DescribeProgress(const UserWork& work, v1::Progress& progress) {
  const view::AmqpUser& user = *work.user;
  const api::amqp_user::Status& status = user.status;
  if (user.PublishedOn() == work.server) {
    progress.set_secret_name(status.secret_name);
    progress.set_username(status.username);
  }
  progress.set_proven(user.ready);
  progress.set_last_serial(static_cast<int32_t>(status.last_serial.value_or(0)));
  for (const api::amqp_user::Retiring& entry : status.retiring) {
    if (!work.IsHere(entry)) continue;
    v1::Progress::Retiring& retiring = *progress.add_retiring();
    retiring.set_username(entry.username);
    retiring.mutable_secret_names()->Assign(entry.secret_names.begin(), entry.secret_names.end());
    retiring.set_only_connected(HeldBy::Read(entry).IsOnlyConnected());
    if (entry.since) *retiring.mutable_since() = rpc::ToProto(*entry.since);
  }
}

v1::Move::UserElsewhere& FindOrAdd(const kube::Key& server, const std::string& username,
                                   v1::Move& move) {
  for (v1::Move::UserElsewhere& user : *move.mutable_users_elsewhere()) {
    if (user.broker() == server.ToString() && user.username() == username) return user;
  }
  v1::Move::UserElsewhere& user = *move.add_users_elsewhere();
  user.set_broker(server.ToString());
  user.set_username(username);
  return user;
}

void DescribeMove(const UserWork& work, v1::Move& move) {
  const view::AmqpUser& user = *work.user;
  move.set_broker(work.server.ToString());
  if (!work.BelongsHere()) {
    move.set_role(work.HasArrived() ? v1::Move::ROLE_REPLACED : v1::Move::ROLE_STANDING_IN);
  }
  if (!user.status.username.empty() && user.PublishedOn() != work.server) {
    FindOrAdd(user.PublishedOn(), user.status.username, move).set_published(true);
  }
  for (const api::amqp_user::Retiring& entry : user.status.retiring) {
    if (!work.IsHere(entry)) FindOrAdd(user.ServerNamed(entry.server), entry.username, move);
  }
  for (const SecretPtr& secret : work.secrets.credentials) {
    if (work.IsHere(*secret)) continue;
    auto& elsewhere =
        FindOrAdd(user.ServerNamed(preview::ServerMark(*secret)), UsernameIn(*secret), move);
    elsewhere.add_secret_names(secret->key.name);
    elsewhere.set_last_serial(std::max(elsewhere.last_serial(), preview::SerialOf(*secret)));
  }
}

void DescribeCopies(const OwnSecrets& secrets, v1::Identity& identity) {
  for (const SecretPtr& copy : secrets.copies) {
    identity.add_copies(copy->key.name);
    (*identity.mutable_copy_usernames())[copy->key.name] = UsernameIn(*copy);
  }
}

absl::Status AddInputs(Runtime& runtime, const view::AmqpUser& user, v1::Identity& identity) {
  RETURN_IF_ERROR(preview::DescribeRotation(user.spec, identity));
  if (identity.fate() != v1::Identity::FATE_UNSPECIFIED) return absl::OkStatus();
  if (const auto& source = user.spec.password_secret_key_ref) {
    identity.set_password_source(source->name);
    ASSIGN_OR_RETURN(
        *identity.mutable_supplied_password(),
        ReadSecretKey(runtime, {user.key.ns, source->name}, preview::PasswordKey(user.spec)));
  }
  return CheckCopyName(runtime, user);
}

std::string RivalFor(Runtime& runtime, const UserWork& work, const std::string& username) {
  for (const auto& other : runtime.amqp_users().Find(view::Publishes(username))) {
    if (other->key != work.user->key && other->PublishedOn() == work.server) {
      return other->key.ToString();
    }
  }
  return "";
}

}  // namespace

void DescribeUser(Runtime& runtime, const UserWork& work, v1::Identity& identity) {
  const view::AmqpUser& user = *work.user;
  const OwnSecrets& secrets = work.secrets;
  preview::DescribeSpec(user, identity);
  if (const absl::Status status = AddInputs(runtime, user, identity); !status.ok()) {
    *identity.mutable_input_error() = rpc::ToProto(status);
  }
  for (const SecretPtr& secret : secrets.credentials) {
    if (work.IsHere(*secret)) preview::DescribeCredential(*secret, *identity.add_credentials());
  }
  DescribeCopies(secrets, identity);
  identity.set_wanted_copy(user.spec.copy_to_secret);
  DescribeProgress(work, *identity.mutable_progress());
  if (user.Servers().size() > 1) DescribeMove(work, *identity.mutable_move());
  if (identity.progress().username() != identity.user()) {
    identity.set_claimed_by(RivalFor(runtime, work, identity.user()));
  }
}

v1::Identity DescribeWithoutBroker(const UserWork& work) {
  const view::AmqpUser& user = *work.user;
  v1::Identity identity;
  identity.set_fate(preview::FateOf(user));
  if (user.deleting) identity.mutable_deletion()->set_forced(!work.forced_because.empty());
  DescribeProgress(work, *identity.mutable_progress());
  if (user.Servers().size() > 1) DescribeMove(work, *identity.mutable_move());
  for (const SecretPtr& secret : work.secrets.credentials) {
    if (identity.has_move() && !work.IsHere(*secret)) continue;
    v1::Credential& credential = *identity.add_credentials();
    credential.set_secret_name(secret->key.name);
    (*credential.mutable_data())["username"] = UsernameIn(*secret);
  }
  DescribeCopies(work.secrets, identity);
  return identity;
}

bool IsUpToDate(const view::AmqpUser& user) { return user.ready && user.IsObserved(); }

}  // namespace lockstep::gateway::identities
