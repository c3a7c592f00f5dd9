// What is deleted, and what is not, when the gateway cannot rely on its cache or on the amqp
// service.
#include "lib/base/marks.h"
#include "tests/e2e/amqp_fixture/amqp_fixture.h"

namespace lockstep::e2e {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

using EvidenceTest = AmqpTest;

TEST_F(EvidenceTest, ARevocationThatOnlyTheCacheStillShowsDeletesNothing) {
  AddRabbit();
  ApplyUser("app", "user: app");
  const Issued app = AwaitIssued("app");

  sandbox().Stop("amqp");
  Patch("AMQPUser", "app", "spec: {revoked: true}");
  const StalledWatch stalled("amqpusers");
  sandbox().Restart("gateway", {stalled.flag()});
  AwaitReason("AMQPUser", "app", "ServiceUnavailable");
  ExpectQuiet(absl::ZeroDuration());
  Patch("AMQPUser", "app", "spec: {revoked: false}");
  sandbox().Start("amqp");

  EXPECT_EQ(AwaitIssued("app").secret, app.secret);
  EXPECT_TRUE(CanLogIn(app));
  sandbox().Kill("gateway");
}

TEST_F(EvidenceTest, AUserCanBeAbandonedWhileTheAmqpServiceIsAway) {
  AddRabbit();
  ApplyUser("app", "user: app");
  const Issued app = AwaitIssued("app");

  sandbox().Stop("amqp");
  Annotate("AMQPUser", "app", marks::kAbandon, "true");
  Delete("AMQPUser", "app");
  AwaitGone("AMQPUser", "app");
  Eventually("what remains is reported", [&] { return !Events("Abandoned").empty(); });
  EXPECT_THAT(Events("Abandoned"), ElementsAre(HasSubstr("Secret " + app.secret)));
  sandbox().Start("amqp");
}

}  // namespace
}  // namespace lockstep::e2e
