#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "lib/rpc/convert.h"
#include "services/amqp/credential.h"
#include "services/amqp/plan.h"
#include "tests/unit/amqp/proto_text.h"

namespace lockstep::amqp {

// One identity and its broker, with the steps that a gateway takes on a plan.
class PlanTest : public ::testing::Test {
 protected:
  v1::Identity& identity() { return *request_.mutable_identities(0); }
  v1::Progress& progress() { return *identity().mutable_progress(); }
  void Set(std::string_view text) { identity() = Parse(text, identity()); }

  v1::PlanCredentialsResponse PlanAll() {
    const auto new_password = [this] { return absl::StrCat("pw", ++passwords_); };
    return PlanCredentials(request_, accounts_, now_, new_password).value();
  }
  v1::Plan Plan() { return PlanAll().plans(0); }

  void Store(const v1::Plan& plan) {
    if (plan.cause() != v1::Plan::CAUSE_UNSPECIFIED) *identity().add_credentials() = plan.current();
    for (v1::Credential& stored : *identity().mutable_credentials()) {
      if (stored.secret_name() == plan.current().secret_name()) {
        stored.set_rights(plan.current().rights());
        *stored.mutable_password_sources() = plan.current().password_sources();
      }
    }
  }

  void Ensure(const v1::User& user) {
    if (!user.predecessor().empty())
      accounts_.at(user.predecessor()).tags = {OwnerTag(user.owner())};
    Account& account = accounts_[user.username()] = {
        .password = PasswordHash::Of(user.password(), "salt"), .tags = {OwnerTag(user.owner())}};
    for (const v1::Vhost& vhost : user.rights().vhosts()) {
      const v1::Permissions& granted = vhost.permissions();
      account.permissions[vhost.name()] = {granted.configure(), granted.write(), granted.read()};
    }
  }

  // Stores, ensures and publishes, and leaves every retirement held.
  v1::Plan Settle() {
    const v1::Plan plan = Plan();
    EXPECT_TRUE(plan.has_current()) << plan.error().message();
    Store(plan);
    if (plan.has_ensure()) Ensure(plan.ensure());
    progress().set_secret_name(plan.current().secret_name());
    progress().set_username(UsernameOf(plan.current()));
    progress().set_last_serial(plan.last_serial());
    progress().set_proven(true);
    progress().clear_retiring();
    for (const v1::Retirement& retirement : plan.retirements()) {
      if (retirement.user_stays()) continue;
      v1::Progress::Retiring& entry = *progress().add_retiring();
      entry.set_username(retirement.username());
      *entry.mutable_secret_names() = retirement.secret_names();
      *entry.mutable_since() = rpc::ToProto(now_);
    }
    return plan;
  }

  // A user with all rights on "/" that Lockstep did not make.
  Account& AddForeignUser(const std::string& username, std::string_view password) {
    return accounts_[username] = {.password = PasswordHash::Of(password, "salt"),
                                  .permissions = {{"/", {".*", ".*", ".*"}}}};
  }

  void LoseSecret(const std::string& name) {
    google::protobuf::erase_if(*identity().mutable_credentials(),
                               [&](const auto& stored) { return stored.secret_name() == name; });
  }

  void ExpectAtRest() {
    const v1::Plan plan = Plan();
    EXPECT_EQ(plan.error().message(), "");
    EXPECT_EQ(plan.current().secret_name(), progress().secret_name());
    EXPECT_EQ(plan.cause(), v1::Plan::CAUSE_UNSPECIFIED);
    EXPECT_FALSE(plan.has_ensure() || plan.rights_changed());
  }

  v1::PlanCredentialsRequest request_ = Parse<v1::PlanCredentialsRequest>(R"(
      broker { management { username: "admin" } amqp { hosts: "mq:5672" } }
      installation: "prod"
      policy { home_namespace: "ns" }
      identities { namespace: "ns" name: "api" uid: "uid-1" user: "app" })");
  Accounts accounts_;
  absl::Time now_ = absl::FromUnixSeconds(1'800'000'000);
  int passwords_ = 0;
};

}  // namespace lockstep::amqp
