#include "services/amqp/holds.h"

#include "lib/rpc/convert.h"
#include "services/amqp/credential.h"

namespace lockstep::amqp {

v1::Hold HoldOn(const v1::Identity& identity, const v1::Plan& plan,
                const v1::Retirement& retirement, absl::Time now) {
  v1::Hold hold;
  *hold.mutable_secret_names() = retirement.secret_names();
  hold.mutable_secret_names()->MergeFrom(retirement.password_sources());
  const bool only_secrets_go = retirement.user_stays() && !retirement.has_removal();
  if (only_secrets_go) return hold;

  hold.set_username(retirement.username());
  if (retirement.user_stays()) {
    // A vhost goes with these Secrets, so pods that have their content in another way count too.
    const v1::Credential& current = plan.current();
    *hold.mutable_outdate_time() =
        current.has_create_time() ? current.create_time() : rpc::ToProto(now);
    return hold;
  }
  for (const v1::Progress::Retiring& entry : identity.progress().retiring()) {
    if (entry.username() == retirement.username() && entry.has_since()) {
      *hold.mutable_replace_time() = entry.since();
      break;
    }
  }
  if (retirement.has_namesake_period()) {
    *hold.mutable_namesake_period() = retirement.namesake_period();
  }
  return hold;
}

v1::Hold HoldOnPublished(const v1::Identity& identity) {
  const v1::Progress& progress = identity.progress();
  v1::Hold hold;
  hold.set_username(progress.username());
  hold.add_secret_names(progress.secret_name());
  for (const v1::Credential& credential : identity.credentials()) {
    if (UsernameOf(credential) == progress.username() &&
        credential.secret_name() != progress.secret_name()) {
      hold.add_secret_names(credential.secret_name());
    }
  }
  // It has not been replaced, so a pod holds it by what its copy has now, and not by its age.
  *hold.mutable_replace_time() = rpc::ToProto(absl::UnixEpoch());
  return hold;
}

}  // namespace lockstep::amqp
