// Adoption locks out no client of the user that it takes over.
#include "tests/e2e/amqp_fixture/amqp_fixture.h"

namespace lockstep::e2e {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;

class AdoptionTest : public AmqpTest {
 protected:
  void SetUp() override {
    AmqpTest::SetUp();
    AddForeignUser("legacy", "theirs");
    AddRabbit("allow: {adopt: [legacy]}");
  }
};

TEST_F(AdoptionTest, WithoutAPasswordIssuesASuccessorAndKeepsTheUserUntilAdoptIsRemoved) {
  ApplyUser("app", "{user: legacy, adopt: true}");
  const Issued successor = AwaitIssued("app");
  EXPECT_THAT(successor.username, StartsWith("legacy-"));
  EXPECT_TRUE(CanLogIn(successor));
  EXPECT_THAT(StringAt(Retiring("app").at(0), "message"), HasSubstr("remove spec.adopt"));
  Consistently(
      "it stays without a connection", [&] { return rabbit().Users().contains("legacy"); },
      kPastQuietPeriod);
  EXPECT_TRUE(rabbit().CanLogIn("legacy", "theirs"));

  ApplyUser("app", "user: legacy");
  AwaitUsers({successor.username});
}

TEST_F(AdoptionTest, WaitsWhileTheSpecWouldTakeAwayThePasswordOrAVhost) {
  const Json before = rabbit().Get("users/legacy");
  ApplySecret("pw", {{"password", "theirs\n"}});
  ApplyUser("app",
            "{user: legacy, adopt: true, passwordSecretKeyRef: {name: pw}, vhosts: [{name: v}]}");
  AwaitReason("AMQPUser", "app", "PasswordMismatch");
  ApplySecret("pw", {{"password", "theirs"}});
  EXPECT_THAT(AwaitReason("AMQPUser", "app", "RightsMissing"), HasSubstr("vhost \"/\""));
  EXPECT_EQ(rabbit().Get("users/legacy"), before);
  EXPECT_THAT(Credentials(), IsEmpty());

  Patch("AMQPUser", "app", "spec: {vhosts: [{name: v}, {name: /}]}");
  EXPECT_TRUE(CanLogIn(AwaitIssued("app")));
}

TEST_F(AdoptionTest, APodThatStillReadsTheOriginalSecretHoldsTheUserAfterARotation) {
  ApplySecret("pw", {{"password", "theirs"}});
  ApplyUser("app", "{user: legacy, adopt: true, passwordSecretKeyRef: {name: pw}}");
  const Issued adopted = AwaitIssued("app");
  Apply(R"(
apiVersion: v1
kind: Pod
metadata: {name: unmoved}
spec: {containers: [{name: c, image: i, envFrom: [{secretRef: {name: pw}}]}]})");

  ApplyUser("app", "user: legacy");
  Rotate("app", "one");
  const Issued rotated = AwaitIssued("app", adopted.secret);
  AwaitHeldBy("app", "legacy", Contains("Pod/unmoved"));
  StopPod("unmoved");
  AwaitUsers({rotated.username});
  EXPECT_THAT(SecretData("pw"), ElementsAre(::testing::Pair("password", "theirs")));
}

}  // namespace
}  // namespace lockstep::e2e
