// What a plan tells its caller to search for, to hurry with and to finish with.
#include "tests/unit/amqp/plan_fixture.h"

namespace lockstep::amqp {
namespace {

using ::testing::ElementsAre;

using InstructionsTest = PlanTest;

TEST_F(InstructionsTest, AReplacedUserIsHeldByItsNameItsSecretsAndOlderPods) {
  const std::string first = Settle().current().secret_name();
  Set("rotate: 'one'");
  EXPECT_FALSE(Settle().retirements(0).hold().has_replace_time()) << "it is not replaced yet";

  const v1::Hold hold = Plan().retirements(0).hold();
  EXPECT_EQ(hold.username(), "app");
  EXPECT_THAT(hold.secret_names(), ElementsAre(first));
  EXPECT_EQ(rpc::FromProto(hold.replace_time()), now_);
}

TEST_F(InstructionsTest, ADeletedUserIsAlsoHeldThroughTheSecretOfItsPassword) {
  Set("supplied_password: 'mine' password_source: 'pw'");
  const std::string secret = Settle().current().secret_name();
  Set("fate: FATE_DELETED");
  EXPECT_THAT(Plan().retirements(0).hold().secret_names(), ElementsAre(secret, "pw"));
}

TEST_F(InstructionsTest, AnOutdatedSecretIsHeldOnlyByWhatRefersToIt) {
  const std::string first = Settle().current().secret_name();
  request_.mutable_broker()->mutable_amqp()->set_hosts(0, "other:5672");
  Settle();
  const v1::Hold hold = Plan().retirements(0).hold();
  EXPECT_EQ(hold.username(), "");
  EXPECT_THAT(hold.secret_names(), ElementsAre(first));
}

TEST_F(InstructionsTest, ADroppedVhostIsHeldByPodsFromBeforeTheNewSecret) {
  Set("supplied_password: 'mine'");
  Settle();
  Set("rights {vhosts {name: 'v'}}");
  EXPECT_EQ(rpc::FromProto(Settle().retirements(0).hold().outdate_time()), now_);

  const absl::Time stored = now_ - absl::Minutes(1);
  *identity().mutable_credentials(1)->mutable_create_time() = rpc::ToProto(stored);
  const v1::Hold hold = Plan().retirements(0).hold();
  EXPECT_EQ(hold.username(), "app");
  EXPECT_EQ(rpc::FromProto(hold.outdate_time()), stored);
}

TEST_F(InstructionsTest, APlanThatAssumesNoHolderNamesEverySecretOfThePublishedUser) {
  const std::string first = Settle().current().secret_name();
  request_.mutable_broker()->mutable_amqp()->set_hosts(0, "other:5672");
  const std::string second = Settle().current().secret_name();
  EXPECT_FALSE(Plan().has_published_hold());

  Set("rights {vhosts {name: 'v'}}");
  const v1::Hold hold = Plan().published_hold();
  EXPECT_EQ(hold.username(), "app");
  EXPECT_THAT(hold.secret_names(), ElementsAre(second, first));
}

TEST_F(InstructionsTest, OnlyPuttingBackAPublishedUserIsARepair) {
  EXPECT_EQ(Settle().repair(), v1::Plan::REPAIR_UNSPECIFIED);
  EXPECT_EQ(Plan().repair(), v1::Plan::REPAIR_UNSPECIFIED);

  accounts_.at("app").permissions.clear();
  EXPECT_EQ(Plan().repair(), v1::Plan::REPAIR_CERTAIN);
  progress().set_proven(false);
  EXPECT_EQ(Plan().repair(), v1::Plan::REPAIR_POSSIBLE);
  accounts_.clear();
  EXPECT_EQ(Plan().repair(), v1::Plan::REPAIR_CERTAIN);

  Set("rights {max_connections: 5}");
  EXPECT_EQ(Plan().repair(), v1::Plan::REPAIR_UNSPECIFIED);
}

TEST_F(InstructionsTest, AnIdentityEndsOnlyOnceNoOtherBrokerHasAUserOfIt) {
  EXPECT_EQ(Settle().ending(), v1::Plan::ENDING_UNSPECIFIED);
  Set("fate: FATE_RETAINED");
  EXPECT_EQ(Plan().ending(), v1::Plan::ENDING_KEEP_SECRETS);
  Set("fate: FATE_DELETED");
  EXPECT_EQ(Plan().ending(), v1::Plan::ENDING_DELETE_SECRETS);
  Set("fate: FATE_REVOKED");
  EXPECT_EQ(Plan().ending(), v1::Plan::ENDING_DELETE_SECRETS);
  Set("move {broker: 'green' users_elsewhere {broker: 'blue' username: 'old'}}");
  EXPECT_EQ(Plan().ending(), v1::Plan::ENDING_UNSPECIFIED);
}

TEST_F(InstructionsTest, ACopyGetsAnotherUserAtAWholeSecond) {
  Set("wanted_copy: 'copy'");
  EXPECT_FALSE(Settle().publish_at_whole_second());
  Set("copies: 'copy' copy_usernames {key: 'copy' value: 'app'}");
  EXPECT_FALSE(Plan().publish_at_whole_second());
  Set("rotate: 'one'");
  EXPECT_TRUE(Plan().publish_at_whole_second());
}

TEST_F(InstructionsTest, AMoveEndsAtAWholeSecondIfItKeepsTheUsername) {
  Set("move {broker: 'green' users_elsewhere {broker: 'blue' username: 'app' published: true}}");
  EXPECT_FALSE(Plan().publish_at_whole_second());
  Set("supplied_password: 'mine'");
  EXPECT_TRUE(Plan().publish_at_whole_second());
}

}  // namespace
}  // namespace lockstep::amqp
