#include "services/amqp/without_broker.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "services/amqp/credential.h"

namespace lockstep::amqp {
namespace {

bool HasHadAUser(const v1::Identity& identity) {
  const auto is_named = [](const auto& user) { return !user.username().empty(); };
  const auto has_username = [](const v1::Credential& each) { return !UsernameOf(each).empty(); };
  return is_named(identity.progress()) ||
         std::ranges::any_of(identity.progress().retiring(), is_named) ||
         std::ranges::any_of(identity.move().users_elsewhere(), is_named) ||
         std::ranges::any_of(identity.credentials(), has_username);
}

void Abandon(v1::Abandonment::Scope scope, std::string_view cause, v1::Plan& plan) {
  plan.mutable_abandonment()->set_scope(scope);
  plan.mutable_abandonment()->set_cause(cause);
}

void ChooseAbandonment(const v1::Identity& identity, bool is_gone, v1::Plan& plan) {
  constexpr auto kAtOnce = v1::Abandonment::SCOPE_ALL_AT_ONCE;
  const v1::Move::Role role = identity.move().role();
  const bool has_left = role != v1::Move::ROLE_UNSPECIFIED;
  if (identity.deletion().forced()) return Abandon(kAtOnce, "", plan);
  if (identity.has_deletion() && !has_left) {
    if (!HasHadAUser(identity)) return Abandon(kAtOnce, "it never had a broker user", plan);
    if (is_gone && !identity.has_move()) {
      return Abandon(v1::Abandonment::SCOPE_ALL, "its AMQPServer is gone", plan);
    }
  }
  const bool stands_in =
      identity.fate() == v1::Identity::FATE_UNSPECIFIED && role != v1::Move::ROLE_REPLACED;
  if (is_gone && has_left && !stands_in) {
    Abandon(v1::Abandonment::SCOPE_FORMER_BROKER,
            absl::StrCat("AMQPServer ", identity.move().broker(), " is gone"), plan);
  }
}

void RetireSecrets(const v1::Identity& identity, v1::Plan& plan) {
  const bool goes_on = plan.abandonment().scope() == v1::Abandonment::SCOPE_FORMER_BROKER;
  // A revocation is not done until the brokers that the identity has left are rid of it.
  const bool at_once = goes_on && identity.fate() == v1::Identity::FATE_REVOKED;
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
  if (goes_on) return;
  for (const v1::Move::UserElsewhere& user : identity.move().users_elsewhere()) {
    for (const std::string& name : user.secret_names()) retire(name, user.username());
  }
  for (const std::string& copy : identity.copies()) {
    const auto username = identity.copy_usernames().find(copy);
    retire(copy, username == identity.copy_usernames().end() ? "" : username->second);
  }
}

}  // namespace

v1::PlanCredentialsResponse PlanWithoutBroker(const v1::PlanCredentialsRequest& request) {
  const bool is_gone = request.outage() == v1::PlanCredentialsRequest::OUTAGE_PERMANENT;
  v1::PlanCredentialsResponse response;
  for (const v1::Identity& identity : request.identities()) {
    v1::Plan& plan = *response.add_plans();
    ChooseAbandonment(identity, is_gone, plan);
    if (plan.has_abandonment() && identity.fate() != v1::Identity::FATE_RETAINED) {
      RetireSecrets(identity, plan);
    }
  }
  return response;
}

}  // namespace lockstep::amqp
