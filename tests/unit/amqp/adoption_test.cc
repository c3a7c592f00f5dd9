// Taking over other people's users, on brokers that show password hashes and on those that do not.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/unit/amqp/plan_fixture.h"

namespace lockstep::amqp {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::StartsWith;

class AdoptionTest : public PlanTest {
 protected:
  AdoptionTest() {
    request_.mutable_policy()->add_adopt("app");
    request_.mutable_policy()->add_tags("*");
    AddForeignUser("app", "theirs");
    Set("adopt: true");
  }
};

TEST_F(AdoptionTest, WithoutAPasswordTheUserGetsASuccessorAndStaysWhileAdoptIsSet) {
  const v1::Plan adoption = Settle();
  EXPECT_EQ(adoption.cause(), v1::Plan::CAUSE_ADOPTED);
  EXPECT_THAT(adoption.ensure().username(), StartsWith("app-"));
  EXPECT_EQ(adoption.ensure().predecessor(), "app");
  ExpectAtRest();
  EXPECT_EQ(Plan().retirements(0).step(), v1::Retirement::STEP_WAIT);
  EXPECT_FALSE(Plan().retirements(0).has_restore());

  const v1::Identity adopting = identity();
  for (const auto& [change, step] : std::vector<std::pair<std::string, v1::Retirement::Step>>{
           {R"(user: "renamed")", v1::Retirement::STEP_WAIT},
           {"adopt: false", v1::Retirement::STEP_REMOVE_UNLESS_HELD},
           {"retire_deadline {}", v1::Retirement::STEP_REMOVE},
           {"fate: FATE_REVOKED", v1::Retirement::STEP_REMOVE}}) {
    identity() = Parse(change, adopting);
    const v1::Plan plan = Plan();
    EXPECT_EQ(plan.retirements(0).removal().username(), "app") << change;
    EXPECT_EQ(plan.retirements(0).step(), step) << change;
  }
}

TEST_F(AdoptionTest, ItEndsTheSameWhereverThePassStopped) {
  const v1::Plan first = Plan();
  Store(first);
  EXPECT_EQ(Plan().ensure().predecessor(), "app");
  Ensure(first.ensure());
  EXPECT_EQ(Settle().current().secret_name(), first.current().secret_name());
  EXPECT_TRUE(accounts_["app"].HasPassword("theirs"));
}

TEST_F(AdoptionTest, ACredentialThatWasStoredBeforeTheUserAppearedDoesNotOverwriteIt) {
  accounts_.clear();
  Store(Plan());
  AddForeignUser("app", "theirs");
  EXPECT_THAT(Settle().ensure().username(), StartsWith("app-"));
  ExpectAtRest();
  const v1::Plan plan = Plan();
  ASSERT_EQ(plan.retirements_size(), 1);
  EXPECT_EQ(plan.retirements(0).step(), v1::Retirement::STEP_WAIT);
  EXPECT_FALSE(plan.retirements(0).has_restore()) << "that would set the unused password";
}

TEST_F(AdoptionTest, ANamesakeThatAppearsLaterIsLeftAlone) {
  Settle();
  progress().clear_retiring();
  AddForeignUser("app", "another");
  ExpectAtRest();
  EXPECT_THAT(Plan().retirements(), IsEmpty());
}

TEST_F(AdoptionTest, ASuppliedPasswordMustBeThePresentOneUnlessThereIsNone) {
  Set(R"(supplied_password: "mistyped")");
  EXPECT_EQ(Plan().error().reason(), "PasswordMismatch");
  EXPECT_FALSE(Plan().has_ensure());
  accounts_["app"].password.reset();
  EXPECT_EQ(Plan().error().reason(), "PasswordHidden");
  accounts_["app"].password = PasswordHash();
  EXPECT_TRUE(Plan().ensure().adopt());
}

TEST_F(AdoptionTest, NobodyLearnsWhetherAPasswordIsRightForAUserThatMayNotBeAdopted) {
  request_.mutable_policy()->clear_adopt();
  for (const char* guess : {"theirs", "wrong"}) {
    identity().set_supplied_password(guess);
    EXPECT_EQ(Plan().error().reason(), "NotAllowed");
  }
  accounts_["app"].password.reset();
  EXPECT_THAT(HiddenPasswords(request_, accounts_), IsEmpty());
}

TEST_F(AdoptionTest, ItTakesAwayNeitherAVhostNorTheManagementApi) {
  Set(R"(supplied_password: "theirs")");
  accounts_["app"].permissions["more"] = {};
  accounts_["app"].tags = {"administrator", "decoration"};
  EXPECT_EQ(Plan().error().reason(), "RightsMissing");
  Set(R"(rights {vhosts {name: "/"} vhosts {name: "more"}})");
  EXPECT_EQ(Plan().error().reason(), "RightsMissing");
  Set(R"(rights {tags: "monitoring"})");
  EXPECT_TRUE(Plan().ensure().adopt());
}

TEST_F(AdoptionTest, TheSecretThatSuppliedAPasswordHoldsItsUserOnceTheSpecHasLetGoOfIt) {
  Set(R"(supplied_password: "theirs" password_source: "pw")");
  Settle();
  Set(R"(user: "renamed")");
  EXPECT_THAT(Plan().retirements(0).password_sources(), IsEmpty());
  identity().clear_supplied_password();
  identity().clear_password_source();
  EXPECT_THAT(Plan().retirements(0).password_sources(), ElementsAre("pw"));
}

TEST_F(AdoptionTest, EachSecretThatHasSuppliedAPasswordHoldsItsUser) {
  Set(R"(supplied_password: "theirs" password_source: "first")");
  Settle();
  Set(R"(password_source: "second")");
  EXPECT_TRUE(Settle().rights_changed());
  ExpectAtRest();
  Set("fate: FATE_DELETED");
  EXPECT_THAT(Plan().retirements(0).password_sources(), ElementsAre("first", "second"));
}

TEST_F(AdoptionTest, ASuppliedPasswordIsCheckedAlsoAfterAnAdoptionWithoutOne) {
  Settle();
  Set(R"(supplied_password: "mistyped")");
  EXPECT_EQ(Plan().error().reason(), "PasswordMismatch");
  const auto hash = std::exchange(accounts_["app"].password, std::nullopt);
  EXPECT_TRUE(HiddenPasswords(request_, accounts_).at(0).decides_ownership);
  accounts_["app"].password = hash;
  Set(R"(supplied_password: "theirs")");
  EXPECT_EQ(Settle().ensure().username(), "app");
  ExpectAtRest();
}

// The identity was deleted with Retain, its user's new owner changed the password, and the identity
// was made again.
class ReadoptionTest : public AdoptionTest {
 protected:
  ReadoptionTest() {
    Set(R"(supplied_password: "theirs")");
    Settle();
    Set(R"(supplied_password: "stale")");
    Settle();
    progress().Clear();
    AddForeignUser("app", "changed");
  }
};

TEST_F(ReadoptionTest, ARefusalOutlastsItsOwnReport) {
  EXPECT_EQ(Plan().error().reason(), "PasswordMismatch");
  progress().add_retiring()->set_username(Plan().retirements(0).username());
  EXPECT_EQ(Plan().error().reason(), "PasswordMismatch");
  EXPECT_FALSE(Plan().has_ensure() || Plan().retirements(0).has_restore());
}

TEST_F(ReadoptionTest, WithoutAPasswordTheRetainedOneIsNotWrittenBack) {
  identity().clear_supplied_password();
  EXPECT_THAT(Settle().ensure().username(), StartsWith("app-"));
  for (const bool hidden : {false, true}) {
    if (hidden) accounts_["app"].password.reset();
    EXPECT_EQ(Plan().retirements(0).step(), v1::Retirement::STEP_WAIT) << hidden;
    EXPECT_FALSE(Plan().retirements(0).has_restore()) << hidden;
  }
}

TEST_F(PlanTest, ARevertThatDropsAVhostGetsANewSecret) {
  Set(R"(supplied_password: "pw" rights {vhosts {name: "a"}})");
  const std::string first = Settle().current().secret_name();
  for (const char* vhost : {"b", "a"}) {
    identity().mutable_rights()->mutable_vhosts(0)->set_name(vhost);
    EXPECT_NE(Settle().current().secret_name(), first);
    ExpectAtRest();
  }
}

TEST_F(PlanTest, AHiddenHashIsNoDriftUntilThePasswordIsKnownToDiffer) {
  Settle();
  EXPECT_THAT(HiddenPasswords(request_, accounts_), IsEmpty());
  accounts_["app"].password.reset();
  ExpectAtRest();
  const std::vector<HiddenPassword> hidden = HiddenPasswords(request_, accounts_);
  ASSERT_EQ(hidden.size(), 1);
  EXPECT_EQ(hidden[0].expected.Reveal(), "pw1");
  EXPECT_FALSE(hidden[0].decides_ownership);
  accounts_["app"].password_differs = true;
  EXPECT_THAT(Plan().drift(), ElementsAre("password"));
}

TEST_F(PlanTest, AUserWithoutOurTagIsNotReclaimedWhileItsHashIsHidden) {
  Settle();
  accounts_["app"].password.reset();
  accounts_["app"].tags.clear();
  EXPECT_EQ(Plan().error().reason(), "Conflict");
  EXPECT_TRUE(HiddenPasswords(request_, accounts_).at(0).decides_ownership);
}

}  // namespace
}  // namespace lockstep::amqp
