#include "services/amqp/without_broker.h"

#include <string>

#include "services/amqp/credential.h"

namespace lockstep::amqp {
namespace {

void PlanFor(const v1::Identity& identity, v1::Plan& plan) {
  const bool lives = identity.fate() == v1::Identity::FATE_UNSPECIFIED;
  const v1::Move::Role role = identity.move().role();
  if (lives && role != v1::Move::ROLE_REPLACED) return;
  plan.set_ending(v1::Plan::ENDING_KEEP_SECRETS);
  if (identity.fate() == v1::Identity::FATE_RETAINED) return;

  // A revocation is not done until the brokers that the identity has left are rid of it.
  const bool has_left = role != v1::Move::ROLE_UNSPECIFIED;
  const bool at_once = has_left && identity.fate() == v1::Identity::FATE_REVOKED;
  const auto retire = [&](const std::string& secret_name, const std::string& username) {
    v1::Retirement& retirement = *plan.add_retirements();
    retirement.set_id("secret/" + secret_name);
    retirement.set_username(username);
    retirement.set_step(at_once ? v1::Retirement::STEP_REMOVE
                                : v1::Retirement::STEP_REMOVE_UNLESS_HELD);
    retirement.add_secret_names(secret_name);
    retirement.mutable_hold()->set_username(username);
    retirement.mutable_hold()->add_secret_names(secret_name);
  };
  for (const v1::Credential& credential : identity.credentials()) {
    retire(credential.secret_name(), UsernameOf(credential));
  }
  // The copies follow the identity to its new broker.
  if (has_left) return;
  for (const std::string& copy : identity.copies()) {
    const auto username = identity.copy_usernames().find(copy);
    retire(copy, username == identity.copy_usernames().end() ? "" : username->second);
  }
}

}  // namespace

v1::PlanCredentialsResponse PlanWithoutBroker(const v1::PlanCredentialsRequest& request) {
  v1::PlanCredentialsResponse response;
  for (const v1::Identity& identity : request.identities())
    PlanFor(identity, *response.add_plans());
  return response;
}

}  // namespace lockstep::amqp
