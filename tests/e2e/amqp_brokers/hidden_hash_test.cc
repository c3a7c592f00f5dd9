// From 4.4 on, RabbitMQ shows password hashes only in its definitions export. A proxy hides them.
#include <atomic>

#include "tests/e2e/amqp_fixture/amqp_fixture.h"

namespace lockstep::e2e {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::SizeIs;
using ::testing::StartsWith;

void HideHashes(Json& reply) {
  const auto hide = [](Json& user) {
    if (!user.contains("password_hash")) return;
    user["has_password"] = !StringAt(user, "password_hash").empty();
    user.erase("password_hash");
  };
  if (!reply.is_array()) hide(reply);
  for (Json& user : reply) hide(user);
}

// Whether the definitions can be exported.
class HiddenHashTest : public AmqpTest, public ::testing::WithParamInterface<bool> {
 protected:
  void SetUp() override {
    AmqpTest::SetUp();
    proxy_.emplace(rabbit().management_url);
    proxy_->Intercept([this](const ProxiedRequest& request) {
      if (request.path.starts_with("/api/users")) return Fault{.edit_reply = HideHashes};
      return Fault{.status = request.path.starts_with("/api/definitions") && !exports_ ? 403 : 0};
    });
    AddRabbitBehind(*proxy_, "allow: {adopt: ['*'], tags: ['*']}");
  }

  void AwaitTwoChecks() {
    const auto checks = [&] {
      return std::ranges::count(proxy_->Requests(), "/api/users", &ProxiedRequest::path);
    };
    const auto before = checks();
    Eventually("two checks have ended", [&] { return checks() > before + 2; });
  }

  std::atomic<bool> exports_ = GetParam();
  std::optional<HttpProxy> proxy_;
};

INSTANTIATE_TEST_SUITE_P(, HiddenHashTest, ::testing::Bool(), [](const auto& param) {
  return std::string(param.param ? "WithExport" : "WithoutExport");
});

TEST_P(HiddenHashTest, AUserRestsIsRepairedAndIsRetainedWithItsPassword) {
  ApplyUser("app", "{user: app, deletionPolicy: Retain}");
  const Issued app = AwaitIssued("app");
  const double logins = sandbox().Metric("amqp", "lockstep_broker_logins_total");
  AwaitTwoChecks();
  EXPECT_THAT(proxy_->Writes(), SizeIs(1));
  EXPECT_EQ(sandbox().Metric("amqp", "lockstep_broker_logins_total") == logins, GetParam());

  rabbit().Put("users/app", {{"password", "other"}, {"tags", rabbit().Get("users/app")["tags"]}});
  Eventually("the repair is reported", [&] { return !Events("Repaired").empty(); });
  EXPECT_THAT(Events("Repaired"), Contains(HasSubstr("(password)")));
  EXPECT_TRUE(CanLogIn(app));

  Patch("AMQPUser", "app", "spec: {tags: [monitoring]}");
  AwaitReady("AMQPUser", "app");
  Delete("AMQPUser", "app");
  AwaitGone("AMQPUser", "app");
  EXPECT_THAT(AsStrings(rabbit().Get("users/app")["tags"]),
              Contains(StartsWith("lockstep:released:")));
  EXPECT_TRUE(CanLogIn(app));

  ApplyUser("app", "user: app");
  EXPECT_EQ(AwaitIssued("app").secret, app.secret);
}

TEST_P(HiddenHashTest, AdoptionChangesNoPasswordAndASuppliedOneStillFollowsItsSecret) {
  AddForeignUser("known", "theirs");
  AddForeignUser("unknown", "theirs");
  ApplySecret("pw", {{"password", "mistyped"}});
  ApplyUser("known", "{user: known, adopt: true, passwordSecretKeyRef: {name: pw}}");
  ApplyUser("unknown", "{user: unknown, adopt: true}");
  AwaitReason("AMQPUser", "known", "PasswordMismatch");
  ApplySecret("pw", {{"password", "theirs"}});
  const Issued known = AwaitIssued("known");
  EXPECT_TRUE(CanLogIn(known));

  Patch("AMQPServer", "rabbit", "spec: {verifyLogin: false}");
  AwaitReady("AMQPServer", "rabbit");
  ApplySecret("pw", {{"password", "changed"}});
  EXPECT_TRUE(CanLogIn(AwaitIssued("known", known.secret)));

  if (!exports_) {
    EXPECT_THAT(AwaitReason("AMQPUser", "unknown", "PasswordHidden"), HasSubstr("definitions"));
    exports_ = true;
  }
  EXPECT_TRUE(CanLogIn(AwaitIssued("unknown")));
  EXPECT_TRUE(rabbit().CanLogIn("unknown", "theirs"));
}

}  // namespace
}  // namespace lockstep::e2e
