#include "services/amqp/without_broker.h"

#include <gmock/gmock.h>

#include "absl/strings/str_cat.h"
#include "tests/unit/amqp/proto_text.h"

namespace lockstep::amqp {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr std::string_view kAway = "OUTAGE_TEMPORARY";
constexpr std::string_view kGone = "OUTAGE_PERMANENT";
constexpr const char* kDeleted = "fate: FATE_DELETED deletion {}";

// For an identity with the credential "old" and the copy "copy".
v1::Plan PlanDuring(std::string_view outage, std::string_view identity) {
  const std::string request = absl::StrCat("outage: ", outage, R"( identities {
      credentials {secret_name: "old" data {key: "username" value: "app"}}
      copies: "copy" copy_usernames {key: "copy" value: "app-2"})",
                                           identity, "}");
  return PlanWithoutBroker(Parse<v1::PlanCredentialsRequest>(request)).plans(0);
}

std::vector<std::string> RetiredBy(const v1::Plan& plan) {
  std::vector<std::string> secrets;
  for (const v1::Retirement& each : plan.retirements()) secrets.push_back(each.secret_names(0));
  return secrets;
}

TEST(WithoutBrokerTest, AnIdentityThatStillNeedsTheBrokerLosesNothing) {
  EXPECT_EQ(PlanDuring(kGone, "").ByteSizeLong(), 0);
  EXPECT_EQ(PlanDuring(kGone, "move {role: ROLE_STANDING_IN}").ByteSizeLong(), 0);
  EXPECT_EQ(PlanDuring(kAway, "move {role: ROLE_REPLACED}").ByteSizeLong(), 0);
  EXPECT_EQ(PlanDuring(kAway, kDeleted).ByteSizeLong(), 0);
  // Its former broker is still there to be cleaned.
  EXPECT_EQ(PlanDuring(kGone, absl::StrCat(kDeleted, " move {broker: 'green'}")).ByteSizeLong(), 0);
}

TEST(WithoutBrokerTest, EachSecretOfADeletedIdentityWaitsForWhatHoldsItsUser) {
  const v1::Plan plan = PlanDuring(kGone, kDeleted);
  EXPECT_EQ(plan.abandonment().scope(), v1::Abandonment::SCOPE_ALL);
  ASSERT_THAT(RetiredBy(plan), ElementsAre("old", "copy"));
  for (const v1::Retirement& retirement : plan.retirements()) {
    EXPECT_EQ(retirement.step(), v1::Retirement::STEP_REMOVE_UNLESS_HELD);
    EXPECT_FALSE(retirement.has_removal());
  }
  EXPECT_EQ(plan.retirements(0).hold().username(), "app");
  EXPECT_THAT(plan.retirements(1).hold().secret_names(), ElementsAre("copy"));
  EXPECT_EQ(plan.retirements(1).hold().username(), "app-2");
}

TEST(WithoutBrokerTest, ARetainedIdentityKeepsItsSecrets) {
  const v1::Plan plan = PlanDuring(kGone, "fate: FATE_RETAINED deletion {}");
  EXPECT_EQ(plan.abandonment().scope(), v1::Abandonment::SCOPE_ALL);
  EXPECT_THAT(plan.retirements(), IsEmpty());
}

TEST(WithoutBrokerTest, AFormerBrokerLosesOnlyItsCredentialsAndAtOnceOnlyIfRevoked) {
  const v1::Plan replaced = PlanDuring(kGone, "move {role: ROLE_REPLACED}");
  EXPECT_EQ(replaced.abandonment().scope(), v1::Abandonment::SCOPE_FORMER_BROKER);
  ASSERT_THAT(RetiredBy(replaced), ElementsAre("old"));
  EXPECT_EQ(replaced.retirements(0).step(), v1::Retirement::STEP_REMOVE_UNLESS_HELD);

  const v1::Plan revoked = PlanDuring(kGone, "fate: FATE_REVOKED move {role: ROLE_STANDING_IN}");
  ASSERT_THAT(RetiredBy(revoked), ElementsAre("old"));
  EXPECT_EQ(revoked.retirements(0).step(), v1::Retirement::STEP_REMOVE);
}

TEST(WithoutBrokerTest, AForcedDeletionGivesUpTheUnheldSecretsOfAllItsBrokers) {
  const v1::Plan plan = PlanDuring(kAway, R"(fate: FATE_REVOKED deletion {forced: true}
      move {users_elsewhere {username: "first" secret_names: "older"}})");
  EXPECT_EQ(plan.abandonment().scope(), v1::Abandonment::SCOPE_ALL_AT_ONCE);
  ASSERT_THAT(RetiredBy(plan), ElementsAre("old", "older", "copy"));
  EXPECT_EQ(plan.retirements(1).step(), v1::Retirement::STEP_REMOVE_UNLESS_HELD);
}

TEST(WithoutBrokerTest, AnIdentityThatNeverHadAUserDoesNotWait) {
  const auto gives_up = [](std::string_view past) {
    const auto request = Parse<v1::PlanCredentialsRequest>(
        absl::StrCat("outage: ", kAway, " identities {", kDeleted, " ", past, "}"));
    return PlanWithoutBroker(request).plans(0).has_abandonment();
  };
  EXPECT_TRUE(gives_up(""));
  EXPECT_FALSE(gives_up("progress {username: 'app'}"));
  EXPECT_FALSE(gives_up("progress {retiring {username: 'app'}}"));
  EXPECT_FALSE(gives_up("move {users_elsewhere {username: 'app'}}"));
}

}  // namespace
}  // namespace lockstep::amqp
