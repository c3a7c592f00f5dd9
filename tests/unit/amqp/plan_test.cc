#include "services/amqp/plan.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "lib/rpc/convert.h"
#include "services/amqp/credential.h"
#include "services/amqp/quiet.h"
#include "services/amqp/retire.h"
#include "services/amqp/validate.h"
#include "tests/support/status.h"
#include "tests/unit/amqp/plan_fixture.h"

namespace lockstep::amqp {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAre;

TEST_F(PlanTest, GeneratedNamesAndTagsArePinned) {
  const v1::Plan first = Settle();
  EXPECT_EQ(first.cause(), v1::Plan::CAUSE_FIRST);
  EXPECT_EQ(first.current().secret_name(), "api-98c4gnecy0");
  EXPECT_EQ(UsernameOf(first.current()), "app");
  EXPECT_EQ(
      first.current().rights(),
      R"({"vhosts":[{"name":"/","permissions":{"configure":".*","write":".*","read":".*"}}]})");
  EXPECT_THAT(accounts_["app"].tags,
              ElementsAre("lockstep:owner:7mfpj2my52k5:8rkssvzjthr398ftesf9a2p0"));
  Set(R"(rotate: "1")");
  const v1::Plan second = Settle();
  EXPECT_EQ(second.current().secret_name(), "api-advknhm7jg");
  EXPECT_EQ(UsernameOf(second.current()), "app-advknh");
}

TEST_F(PlanTest, AStoredCredentialIsReadBackWhereverThePassStopped) {
  const v1::Plan issued = Plan();
  EXPECT_EQ(Plan().current().secret_name(), issued.current().secret_name());
  Store(issued);
  EXPECT_EQ(Plan().ensure().password(), issued.ensure().password());
  Ensure(issued.ensure());
  const v1::Plan unproven = Plan();
  EXPECT_EQ(unproven.cause(), v1::Plan::CAUSE_UNSPECIFIED);
  EXPECT_THAT(unproven.drift(), IsEmpty());
  EXPECT_EQ(unproven.ensure().password(), issued.ensure().password());
  Settle();
  ExpectAtRest();
}

struct Change {
  const char* name;
  const char* identity;
  v1::Plan::Cause cause;
  // A prefix, if it ends in a dash.
  std::string username;
  bool assumes_unheld = false;
};

class ChangeTest : public PlanTest, public ::testing::WithParamInterface<Change> {};

TEST_P(ChangeTest, IssuesOnceAndThenRests) {
  Settle();
  now_ += absl::Hours(1);
  Set(GetParam().identity);
  const v1::Plan plan = Settle();
  EXPECT_EQ(plan.cause(), GetParam().cause);
  EXPECT_EQ(plan.assumes_unheld(), GetParam().assumes_unheld);
  const std::string& username = UsernameOf(plan.current());
  EXPECT_EQ(GetParam().username.ends_with('-') ? username.substr(0, 4) : username,
            GetParam().username);
  for (const v1::Retirement& retirement : plan.retirements()) {
    EXPECT_EQ(retirement.step(), v1::Retirement::STEP_WAIT) << "its successor is not proven yet";
  }
  ExpectAtRest();
}

INSTANTIATE_TEST_SUITE_P(
    , ChangeTest,
    ::testing::ValuesIn(std::vector<Change>{
        {"Rename", R"(user: "new")", v1::Plan::CAUSE_RENAMED, "new"},
        {"RenameAndRotate", R"(user: "new" rotate: "1")", v1::Plan::CAUSE_RENAMED, "new"},
        {"Annotation", R"(rotate: "1")", v1::Plan::CAUSE_ROTATION_REQUESTED, "app-"},
        {"Due", "rotate_every {seconds: 3600}", v1::Plan::CAUSE_ROTATION_DUE, "app-"},
        {"NotYetDue", "rotate_every {seconds: 3601}", v1::Plan::CAUSE_UNSPECIFIED, "app"},
        {"Rights", R"(rights {vhosts {name: "/"} vhosts {name: "more"}})",
         v1::Plan::CAUSE_UNSPECIFIED, "app"},
        {"UnusedVhost", R"(rights {vhosts {name: "v"}})", v1::Plan::CAUSE_ADDRESS_CHANGED, "app",
         true},
        {"HeldVhost", R"(rights {vhosts {name: "v"}} progress {held: true})",
         v1::Plan::CAUSE_VHOST_DROPPED, "app-"},
        {"HeldVhostKept", R"(rights {vhosts {name: "v"} vhosts {name: "/"}} progress {held: true})",
         v1::Plan::CAUSE_ADDRESS_CHANGED, "app"},
        {"Supplied", R"(supplied_password: "mine")", v1::Plan::CAUSE_PASSWORD_SUPPLIED, "app"},
        {"SuppliedSame", R"(supplied_password: "pw1")", v1::Plan::CAUSE_UNSPECIFIED, "app"},
    }),
    [](const auto& info) { return info.param.name; });

TEST_F(PlanTest, AVhostThatWasDroppedUnheldStartsNoRotationLater) {
  Settle();
  Set(R"(rights {vhosts {name: "v"}})");
  Settle();
  // The first Secret is still there, and a workload has taken up the second.
  progress().set_held(true);
  ExpectAtRest();
}

struct Mistake {
  const char* identity;
  const char* reason;
};

TEST_F(PlanTest, AMistakeIssuesAndRemovesNothingButTheBrokerIsStillRepaired) {
  Settle();
  Set(R"(rotate: "1")");
  const v1::Plan published = Settle();
  accounts_.erase(progress().username());
  accounts_["theirs"] = {};
  const v1::Identity good = identity();
  for (const auto& [text, reason] : std::vector<Mistake>{
           {R"(user: "..")", "InvalidUsername"},
           {R"(user: "admin")", "ManagementAccount"},
           {R"(user: "theirs")", "Conflict"},
           {R"(user: "theirs" adopt: true)", "NotAllowed"},
           {R"(user: "free" claimed_by: "ns/other")", "Conflict"},
           {R"(rights {tags: "administrator"})", "NotAllowed"},
           {R"(rights {vhosts {name: "v" permissions {read: "("}}})", "InvalidPermissions"},
           {R"(supplied_password: "\377")", "InvalidPassword"},
           {R"(supplied_password: "x" rotate_every {seconds: 9})", "RotationRefused"},
           {"rotate_every {}", "InvalidRotation"},
           {R"(input_error {code: 5 reason: "SecretNotFound"})", "SecretNotFound"},
       }) {
    SCOPED_TRACE(text);
    identity() = Parse(text, good);
    const v1::Plan plan = Plan();
    EXPECT_EQ(plan.error().reason(), reason);
    EXPECT_FALSE(plan.has_current());
    EXPECT_EQ(plan.ensure().password(), published.ensure().password());
    ASSERT_EQ(plan.retirements_size(), 1);
    EXPECT_EQ(plan.retirements(0).step(), v1::Retirement::STEP_WAIT);
  }
}

TEST_F(PlanTest, RemovingTheAnnotationIsNoRequestButGoingBackToAnOldValueIs) {
  Set(R"(rotate: "1")");
  Settle();
  Set(R"(rotate: "2")");
  Settle();
  identity().clear_rotate();
  ExpectAtRest();
  Set(R"(rotate: "1")");
  EXPECT_EQ(Plan().cause(), v1::Plan::CAUSE_ROTATION_REQUESTED);
}

TEST_F(PlanTest, ACopyUnderAnEarlierNameRetiresAfterTheQuietPeriod) {
  Settle();
  Set(R"(copies: ["old", "new"] wanted_copy: "new")");
  v1::Plan plan = Plan();
  ASSERT_EQ(plan.retirements_size(), 1);
  v1::Retirement& retirement = *plan.mutable_retirements(0);
  EXPECT_THAT(retirement.secret_names(), ElementsAre("old"));
  EXPECT_FALSE(retirement.has_removal());
  EXPECT_EQ(retirement.step(), v1::Retirement::STEP_REMOVE_UNLESS_HELD);
  AwaitQuiet(progress(), now_, retirement);
  EXPECT_EQ(retirement.step(), v1::Retirement::STEP_WAIT);
}

TEST_F(PlanTest, NewAddressesDoNotPostponeARotation) {
  Set("rotate_every {seconds: 100}");
  const absl::Time due = now_ + absl::Seconds(100);
  Settle();
  now_ += absl::Seconds(60);
  request_.mutable_broker()->mutable_amqp()->add_hosts("more:5672");
  EXPECT_EQ(rpc::FromProto(Settle().review_at()), due);
}

TEST_F(PlanTest, AnUnprovenSuccessorIsNotReplacedAsTimePasses) {
  Set("rotate_every {seconds: 10}");
  Settle();
  now_ += absl::Minutes(1);
  Store(Plan());
  now_ += absl::Minutes(1);
  EXPECT_EQ(Plan().cause(), v1::Plan::CAUSE_UNSPECIFIED);
}

TEST_F(PlanTest, RenamingBackReusesTheRetiringCredentialAndNoSecretNameIsUsedTwice) {
  const std::string first = Settle().current().secret_name();
  Set(R"(user: "new")");
  const std::string second = Settle().current().secret_name();
  Set(R"(user: "app")");
  EXPECT_EQ(Settle().current().secret_name(), first);
  LoseSecret(second);
  Set(R"(rotate: "1")");
  EXPECT_EQ(Plan().current().serial(), 3);
}

TEST_F(PlanTest, ALostCredentialIsNotReplacedByItsPredecessor) {
  Set("rotate_every {seconds: 100}");
  Settle();
  now_ += absl::Seconds(100);
  const v1::Plan lost = Settle();
  identity().clear_rotate_every();
  LoseSecret(lost.current().secret_name());

  const v1::Plan plan = Plan();
  EXPECT_EQ(plan.cause(), v1::Plan::CAUSE_CREDENTIAL_LOST);
  Store(plan);
  EXPECT_EQ(Plan().current().secret_name(), plan.current().secret_name());
  ASSERT_EQ(plan.retirements_size(), 2);
  EXPECT_THAT(plan.retirements(0).secret_names(), ElementsAre(lost.current().secret_name()));
}

TEST_F(PlanTest, AnOwnedUserWithoutAnyRecordKeepsItsPasswordUntilItRetires) {
  Settle();
  identity().clear_credentials();
  identity().clear_progress();
  Set(R"(uid: "uid-2")");
  const v1::Plan plan = Settle();
  EXPECT_EQ(plan.cause(), v1::Plan::CAUSE_CREDENTIAL_LOST);
  EXPECT_NE(plan.ensure().username(), "app");
  EXPECT_EQ(Plan().retirements(0).removal().username(), "app");
}

TEST_F(PlanTest, ARevertedSuppliedPasswordIsTheOneThatIsKept) {
  for (const char* password : {"one", "two", "one"}) {
    identity().set_supplied_password(password);
    Settle();
  }
  EXPECT_EQ(identity().credentials_size(), 2);
  identity().clear_supplied_password();
  ExpectAtRest();
}

TEST_F(PlanTest, RecordedRightsCannotReachPastThePolicy) {
  Settle();
  Set(R"(user: "new")");
  Settle();
  accounts_.erase("app");
  EXPECT_TRUE(Plan().retirements(0).has_restore());
  identity().mutable_credentials(0)->set_rights(R"({"tags": ["administrator"]})");
  EXPECT_FALSE(Plan().retirements(0).has_restore());
}

TEST_F(PlanTest, AForgedCredentialTakesOverAndRemovesNothing) {
  v1::Plan forged = Plan();
  Store(forged);
  accounts_["app"] = {.password = PasswordHash::Of(forged.ensure().password(), "salt")};
  EXPECT_EQ(Plan().error().reason(), "Conflict");
  Set("fate: FATE_REVOKED");
  EXPECT_FALSE(Plan().retirements(0).has_removal());
}

TEST_F(PlanTest, AUserThatLostItsTagIsOursOnlyWithOurPassword) {
  Settle();
  accounts_["app"].tags.clear();
  EXPECT_TRUE(Plan().ensure().adopt());
  accounts_["app"].password = PasswordHash::Of("other", "salt");
  EXPECT_EQ(Plan().error().reason(), "Conflict");
  EXPECT_FALSE(Plan().has_ensure());
}

TEST_F(PlanTest, AnotherOwnersUserIsNeverAdopted) {
  request_.mutable_policy()->add_adopt("*");
  Set("adopt: true");
  for (const char* owner :
       {R"(installation: "prod" name: "ns/other")", R"(installation: "test" name: "ns/api")"}) {
    accounts_["app"] = {.tags = {OwnerTag(Parse<v1::Owner>(owner))}};
    EXPECT_EQ(Plan().error().reason(), "Conflict") << owner;
  }
}

TEST_F(PlanTest, OnAnEmptiedBrokerANameGoesBackToWhoeverHadIt) {
  Settle();
  accounts_.clear();
  identity().clear_progress();
  *request_.add_identities() = identity();
  identity() = Parse<v1::Identity>(R"(namespace: "ns" name: "rival" uid: "u" user: "app")");
  const v1::PlanCredentialsResponse response = PlanAll();
  EXPECT_THAT(response.plans(0).error().message(), HasSubstr("ns/api"));
  EXPECT_EQ(response.plans(1).ensure().password(), "pw1");
}

TEST_F(PlanTest, ADeadlineCountsFromTheSuccessorsProof) {
  Set("retire_deadline {seconds: 60}");
  Settle();
  Set(R"(rotate: "1")");
  Settle();
  now_ += absl::Seconds(59);
  EXPECT_EQ(Plan().retirements(0).step(), v1::Retirement::STEP_REMOVE_UNLESS_HELD);
  EXPECT_EQ(rpc::FromProto(Plan().review_at()), now_ + absl::Seconds(1));
  now_ += absl::Seconds(1);
  EXPECT_EQ(Plan().retirements(0).step(), v1::Retirement::STEP_REMOVE);
  EXPECT_EQ(Plan().retirements(0).removal().mode(), v1::Removal::MODE_DELETE);
  progress().set_proven(false);
  EXPECT_EQ(Plan().retirements(0).step(), v1::Retirement::STEP_WAIT);
}

TEST_F(PlanTest, EachFateHasItsWayOfRemoving) {
  Settle();
  Set(R"(user: "new")");
  Settle();
  using Step = v1::Retirement;
  using Mode = v1::Removal;
  for (const auto& [fate, step, mode] :
       std::vector<std::tuple<std::string, Step::Step, Mode::Mode>>{
           {"REVOKED", Step::STEP_REMOVE, Mode::MODE_DELETE},
           {"DELETED", Step::STEP_REMOVE_UNLESS_HELD, Mode::MODE_DELETE_IF_IDLE},
           {"DELETED_WITH_NAMESPACE", Step::STEP_REMOVE_UNLESS_HELD, Mode::MODE_DELETE},
           {"RETAINED", Step::STEP_REMOVE, Mode::MODE_RELEASE}}) {
    SCOPED_TRACE(fate);
    Set("fate: FATE_" + fate);
    const v1::Plan plan = Plan();
    EXPECT_FALSE(plan.has_current() || plan.has_ensure());
    ASSERT_EQ(plan.retirements_size(), 2);
    for (const v1::Retirement& retirement : plan.retirements()) {
      EXPECT_EQ(retirement.step(), step);
      EXPECT_EQ(retirement.removal().mode(), mode);
      EXPECT_EQ(retirement.secret_names().empty(), fate == "RETAINED");
    }
  }
}

TEST_F(PlanTest, ReadsEveryNameThatItKnowsAndNoneThatCannotBeAddressed) {
  Settle();
  Set(R"(user: ".." progress {retiring {username: "lost"} retiring {username: "."}})");
  EXPECT_THAT(UsernamesToRead(request_), UnorderedElementsAre("app", "lost"));
}

TEST_F(PlanTest, KeysThatAdmissionAddedIssueNothing) {
  for (const bool tls : {false, true}) {
    request_.mutable_broker()->mutable_amqp()->set_tls(tls);
    Settle();
    auto& data = *identity().mutable_credentials()->rbegin()->mutable_data();
    data["injected"] = data["ca.crt"] = "theirs";
    ExpectAtRest();
  }
}

TEST_F(PlanTest, AnAuthorityThatLeavesTheSpecLeavesTheCredential) {
  request_ = Parse(R"(broker {amqp {tls: true trust {ca_pem: "PEM"}}})", request_);
  Settle();
  request_.mutable_broker()->mutable_amqp()->clear_trust();
  EXPECT_EQ(Settle().cause(), v1::Plan::CAUSE_ADDRESS_CHANGED);
  ExpectAtRest();
}

TEST_F(PlanTest, SecretsThatKeepVanishingMakeOnlySoManyUsersAndThoseCanStillRetire) {
  for (int i = 0; i < 32; ++i) LoseSecret(Settle().current().secret_name());
  const v1::Plan full = Plan();
  EXPECT_EQ(full.error().reason(), "TooManyCredentials");
  EXPECT_FALSE(full.has_current());
  ASSERT_EQ(full.retirements_size(), 31);
  EXPECT_EQ(full.retirements(0).step(), v1::Retirement::STEP_REMOVE_UNLESS_HELD);
  progress().mutable_retiring()->RemoveLast();
  EXPECT_TRUE(Plan().has_current());
}

TEST_F(PlanTest, UnusableHostsStopNewCredentialsButNeitherRepairNorRevocation) {
  Settle();
  request_.mutable_broker()->mutable_amqp()->set_hosts(0, "mq:0");
  accounts_["app"].permissions.clear();
  EXPECT_EQ(Plan().error().reason(), "InvalidAddress");
  EXPECT_EQ(Plan().ensure().password(), "pw1");
  Set("fate: FATE_REVOKED");
  EXPECT_EQ(Plan().retirements(0).removal().mode(), v1::Removal::MODE_DELETE);
}

TEST_F(PlanTest, ARevocationUnderAMistypedOwnerIdIsNotTakenForDone) {
  Settle();
  request_.set_installation("mistyped");
  Set("fate: FATE_REVOKED");
  EXPECT_TRUE(Plan().retirements(0).has_removal()) << "RemoveUsers is to refuse it";
  accounts_["app"].password = PasswordHash::Of("really someone else's", "salt");
  EXPECT_FALSE(Plan().retirements(0).has_removal());
}

TEST_F(PlanTest, OnlyAnUnpublishedIdentityWithSignsOfAPastAsksWhetherItsCredentialsAreComplete) {
  EXPECT_FALSE(Plan().assumes_complete());
  const v1::Identity fresh = identity();
  for (const char* sign : {R"(rotate: "1")", "rotate_every {seconds: 60}"}) {
    identity() = Parse(sign, fresh);
    EXPECT_TRUE(Plan().assumes_complete()) << sign;
    progress().set_credentials_complete(true);
    EXPECT_FALSE(Plan().assumes_complete()) << sign;
  }
  progress().clear_credentials_complete();
  Settle();
  EXPECT_FALSE(Plan().assumes_complete());
}

TEST_F(PlanTest, AUserKnownOnlyByItsTagIsToldApartFromOneThatIsRecorded) {
  Settle();
  Set(R"(rotate: "1")");
  Settle();
  accounts_["app-unseen"] = accounts_["app"];
  const v1::Plan plan = Plan();
  ASSERT_EQ(plan.retirements_size(), 2);
  for (const v1::Retirement& retirement : plan.retirements()) {
    EXPECT_EQ(RemovesUnrecordedUser(retirement), retirement.username() == "app-unseen");
  }
}

TEST_F(PlanTest, ADroppedVhostStaysUntilTheCredentialsThatNameItGo) {
  Set(R"(supplied_password: "mine")");
  const std::string first = Settle().current().secret_name();
  request_.mutable_broker()->mutable_amqp()->add_hosts("more:5672");
  const std::string second = Settle().current().secret_name();
  Set(R"(rights {vhosts {name: "v"}})");
  Settle();
  EXPECT_EQ(accounts_["app"].permissions.size(), 2);
  ExpectAtRest();
  const v1::Plan plan = Plan();
  ASSERT_EQ(plan.retirements_size(), 1);
  EXPECT_THAT(plan.retirements(0).secret_names(), ElementsAre(first, second));
  EXPECT_EQ(plan.retirements(0).removal().mode(), v1::Removal::MODE_LEAVE_VHOST_IF_IDLE);
  EXPECT_EQ(plan.retirements(0).removal().vhost(), "/");

  // Once it is taken away, it is not granted again for Secrets that are about to be deleted.
  accounts_["app"].permissions.erase("/");
  ExpectAtRest();
  accounts_.clear();
  EXPECT_EQ(Plan().ensure().rights().vhosts_size(), 2) << "an emptied broker gets both back";
}

}  // namespace
}  // namespace lockstep::amqp
