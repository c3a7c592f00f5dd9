// Plans for one of the brokers of an identity that is moving.
#include "services/amqp/writes.h"
#include "tests/unit/amqp/plan_fixture.h"

namespace lockstep::amqp {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::StartsWith;

class MoveTest : public PlanTest {
 protected:
  // Plays the broker that the identity moves to, while "app" is published on another.
  void Arrive() {
    Set(R"(progress {last_serial: 4}
           move {broker: "green"
                 users_elsewhere {broker: "blue" username: "app" last_serial: 4 published: true}})");
  }

  // Plays the broker that it has left, where its published user now retires.
  void BeReplacedBy(std::string_view username) {
    v1::Progress::Retiring& entry = *progress().add_retiring();
    entry.set_username(progress().username());
    entry.add_secret_names(progress().secret_name());
    *entry.mutable_since() = rpc::ToProto(now_ + absl::Seconds(60));
    progress().clear_username();
    progress().clear_secret_name();
    progress().set_last_serial(2);
    Set(absl::StrCat(R"(move {broker: "blue" role: ROLE_REPLACED users_elsewhere {broker: "green"
                        secret_names: "new" last_serial: 2 published: true username: ")",
                     username, "\"}}"));
  }

  std::string OwnTag() { return OwnerTag(Parse<v1::Owner>("installation: 'prod' name: 'ns/api'")); }
};

TEST_F(MoveTest, TheDestinationIssuesAnotherNameWithTheNextSerial) {
  Arrive();
  const v1::Plan plan = Plan();
  EXPECT_EQ(plan.cause(), v1::Plan::CAUSE_MOVED);
  EXPECT_EQ(plan.current().serial(), 5);
  EXPECT_THAT(plan.ensure().username(), StartsWith("app-"));

  Store(plan);
  EXPECT_EQ(Plan().current().secret_name(), plan.current().secret_name()) << "it is not proven yet";
}

TEST_F(MoveTest, TheDestinationLeavesATaggedUserAloneUntilNoOtherBrokerKnowsIt) {
  Arrive();
  AddForeignUser("app", "imported").tags = {OwnTag()};
  EXPECT_THAT(Settle().retirements(), IsEmpty());
  identity().clear_move();
  EXPECT_EQ(Plan().retirements(0).removal().username(), "app");
}

TEST_F(MoveTest, AUserToAdoptOnTheDestinationNeedsThatServersLeave) {
  Arrive();
  Set("adopt: true");
  AddForeignUser("app", "theirs");
  EXPECT_EQ(Plan().error().reason(), "NotAllowed");
  request_.mutable_policy()->add_adopt("app");
  EXPECT_EQ(Plan().ensure().predecessor(), "app");
}

TEST_F(MoveTest, AStandInRepairsButNeitherIssuesNorRemoves) {
  Settle();
  Set("rotate: 'one'");
  const std::string published = UsernameOf(Settle().current());
  Set("rotate: 'two' move {broker: 'blue' role: ROLE_STANDING_IN}");
  accounts_.erase(published);
  EXPECT_EQ(Plan().ensure().username(), published);
  Ensure(Plan().ensure());

  const v1::Plan plan = Plan();
  EXPECT_FALSE(plan.has_current() || plan.has_ensure());
  ASSERT_EQ(plan.retirements_size(), 1);
  EXPECT_EQ(plan.retirements(0).step(), v1::Retirement::STEP_WAIT);
}

TEST_F(MoveTest, AReplacedBrokerRetiresItsUserButNotOneThatOnlyATagPointsTo) {
  Settle();
  BeReplacedBy("app-new");
  AddForeignUser("app-newer", "pw").tags = {OwnTag()};
  const v1::Plan plan = Plan();
  ASSERT_EQ(plan.retirements_size(), 1);
  EXPECT_EQ(plan.retirements(0).step(), v1::Retirement::STEP_REMOVE_UNLESS_HELD);
  EXPECT_EQ(plan.retirements(0).removal().username(), "app");
  EXPECT_FALSE(plan.retirements(0).has_namesake_period());
}

TEST_F(MoveTest, AnAdoptedUserStaysOnTheOldBrokerWhileAdoptIsSet) {
  request_.mutable_policy()->add_adopt("app");
  Set("adopt: true");
  AddForeignUser("app", "theirs");
  Settle();
  BeReplacedBy("app-new");
  EXPECT_EQ(Plan().retirements(0).username(), "app");
  EXPECT_EQ(Plan().retirements(0).step(), v1::Retirement::STEP_WAIT);
  identity().set_adopt(false);
  EXPECT_EQ(Plan().retirements(0).step(), v1::Retirement::STEP_REMOVE_UNLESS_HELD);
}

TEST_F(MoveTest, MovingBackDoesNotReviveAReplacedPassword) {
  Settle();
  BeReplacedBy("app-new");
  identity().mutable_move()->clear_role();
  const v1::Plan plan = Plan();
  EXPECT_EQ(plan.cause(), v1::Plan::CAUSE_MOVED);
  EXPECT_EQ(plan.current().serial(), 3);
  EXPECT_EQ(plan.retirements(0).step(), v1::Retirement::STEP_WAIT);
}

TEST_F(MoveTest, UsersOnEveryBrokerCountTowardsTheLimit) {
  for (int i = 0; i < 32; ++i) {
    identity().mutable_move()->add_users_elsewhere()->set_username(absl::StrCat("app-", i));
  }
  EXPECT_EQ(Plan().error().reason(), "TooManyCredentials");
}

TEST_F(MoveTest, TheDestinationTagsAUserThatKeepsItsName) {
  Arrive();
  Set("supplied_password: 'pw'");
  const v1::User user = Plan().ensure();
  EXPECT_EQ(user.username(), "app");
  EXPECT_EQ(user.keeper(), "green");

  Ensure(user);
  Account& account = accounts_.at("app");
  account.tags.insert(KeeperTag("blue"));
  EXPECT_THAT(DumpJson(WritesToMatch(user, &account, "salt").at(0).body["tags"]),
              ::testing::AllOf(::testing::HasSubstr(KeeperTag("green")),
                               ::testing::Not(::testing::HasSubstr(KeeperTag("blue")))));
  v1::User settled = user;
  settled.clear_keeper();
  EXPECT_THAT(WritesToMatch(settled, &account, "salt"), IsEmpty());
}

TEST_F(MoveTest, ANamesakeWithTheDestinationsTagLosesOnlyItsSecretUnlessRevoked) {
  Set("supplied_password: 'pw'");
  const std::string secret = Settle().current().secret_name();
  BeReplacedBy("app");
  const v1::Retirement on_another_broker = Plan().retirements(0);
  EXPECT_TRUE(on_another_broker.has_removal());
  EXPECT_EQ(rpc::FromProto(on_another_broker.namesake_period().start_time()), now_);
  EXPECT_EQ(rpc::FromProto(on_another_broker.namesake_period().end_time()),
            now_ + absl::Seconds(59));

  accounts_.at("app").tags.insert(KeeperTag("green"));
  accounts_.at("app").permissions.clear();
  const v1::Retirement on_the_same = Plan().retirements(0);
  EXPECT_FALSE(on_the_same.has_removal() || on_the_same.has_restore());
  EXPECT_THAT(on_the_same.secret_names(), ElementsAre(secret));

  Set("fate: FATE_REVOKED");
  EXPECT_EQ(Plan().retirements(0).removal().mode(), v1::Removal::MODE_DELETE);
}

}  // namespace
}  // namespace lockstep::amqp
