// The parts of an AMQPUser's reconcile that do no I/O. They share a file since each takes long to
// compile.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <type_traits>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "gateway/amqp/check_scope.h"
#include "gateway/amqp/held_by.h"
#include "gateway/amqp/move.h"
#include "gateway/amqp/observe.h"
#include "gateway/amqp/schedule.h"
#include "gateway/amqp/status.h"
#include "tests/support/yaml.h"
#include "tests/unit/amqp/proto_text.h"

namespace lockstep::gateway::identities {
namespace {

using ::lockstep::amqp::Parse;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using UserStatus = api::amqp_user::Status;

static_assert(!std::is_default_constructible_v<Removable>, "only LiveCheck may make one");

constexpr absl::Time kNow = absl::FromUnixSeconds(1'800'000'000);
constexpr const char* kRotation = R"(
    current {secret_name: "new" data {key: "username" value: "app-2"}} last_serial: 2
    retirements {id: "user/app" username: "app" secret_names: "old" step: STEP_WAIT})";

// The user "app" of the server "green", which has published "old", with `patch` merged into it.
UserWork WorkOn(std::string_view patch = "{}", std::string_view plan = "") {
  Json user = Yaml(R"(
metadata: {namespace: ns, name: app, generation: 1}
spec: {serverRef: {name: green}}
status: {username: app, secretName: old, observedGeneration: 1,
         conditions: [{type: Ready, status: "True"}]})");
  user.merge_patch(Yaml(patch));
  UserWork work{.user = std::make_shared<const view::AmqpUser>(user), .server = {"ns", "green"}};
  work.SetPlan(Parse<v1::Plan>(plan));
  return work;
}

// An empty `server` makes it one from version 1.
SecretPtr Credential(const std::string& name, const std::string& username,
                     const std::string& server, const std::string& host = "mq:5672") {
  Json secret = Yaml(
      "{kind: Secret, metadata: {namespace: ns, annotations: {lockstep.dev/owner: AMQPUser/app}}}");
  secret["metadata"]["name"] = name;
  if (!server.empty()) secret["metadata"]["annotations"]["lockstep.dev/server"] = server;
  secret["data"] = {{"username", absl::Base64Escape(username)},
                    {"password", absl::Base64Escape("hunter2")},
                    {"transport_url", absl::Base64Escape("rabbit://u:p@" + host + "/")}};
  return std::make_shared<const view::Config>(secret);
}

UserStatus Next(const UserWork& work) { return NextStatus(work, work.user->status, kNow); }
view::Health HealthAfter(const UserWork& work) { return HealthOf(work, Next(work)); }

TEST(HeldByTest, ALongListIsCutAndReadsBackAsItWas) {
  v1::Retirement retirement;
  Holders pods;
  for (int i = 0; i < 10; ++i) {
    pods.push_back(absl::StrCat("Pod/", i));
    retirement.add_connections()->set_name(absl::StrCat("port ", i));
  }
  const HeldBy held = HeldBy::Of(pods, retirement);
  const api::List<std::string> list = held.ToList();
  ASSERT_EQ(list.size(), 18);
  EXPECT_EQ(list[8], "2 more");
  EXPECT_EQ(list[9], "Connection/port 0");
  EXPECT_EQ(list[17], "Connection/2 more");

  const HeldBy read = HeldBy::Read({.held_by = list});
  EXPECT_EQ(read.workloads, held.workloads);
  EXPECT_EQ(read.connections, held.connections);
  EXPECT_FALSE(read.IsOnlyConnected());
  EXPECT_TRUE(HeldBy::Of({}, retirement).IsOnlyConnected());
  EXPECT_FALSE(HeldBy().IsOnlyConnected());
}

TEST(StatusTest, AProvenCredentialIsPublishedAndItsPredecessorRetiresFromTheNextSecond) {
  UserWork work = WorkOn("{}", kRotation);
  work.leaving[0].holders = {"Pod/a"};
  const UserStatus status = Next(work);
  EXPECT_EQ(status.username, "app-2");
  EXPECT_EQ(status.secret_name, "new");
  ASSERT_EQ(status.retiring.size(), 1);
  EXPECT_EQ(status.retiring[0].since, kNow + absl::Seconds(1));
  EXPECT_THAT(status.retiring[0].held_by, ElementsAre("Pod/a"));
  EXPECT_EQ(HealthAfter(work).state, view::Health::State::kReady);
}

TEST(StatusTest, AFailedProofLeavesTheOldCredentialPublished) {
  UserWork work = WorkOn("{}", kRotation);
  work.error = absl::UnavailableError("no answer");
  EXPECT_EQ(Next(work), work.user->status);
  EXPECT_THAT(HealthAfter(work).message, HasSubstr("no answer"));
}

TEST(StatusTest, AClientThatReconnectsChangesNothingWhileThePodsAreTheSame) {
  UserWork work =
      WorkOn("status: {retiring: [{username: app, heldBy: [Pod/a, Connection/one]}]}", kRotation);
  work.leaving[0].plan.add_connections()->set_name("two");
  work.leaving[0].holders = {"Pod/a"};
  EXPECT_THAT(Next(work).retiring[0].held_by, ElementsAre("Pod/a", "Connection/one"));
  work.leaving[0].holders = {"Pod/b"};
  EXPECT_THAT(Next(work).retiring[0].held_by, ElementsAre("Pod/b", "Connection/two"));
}

TEST(StatusTest, ConnectionsAreRememberedWhileThePlanAwaitsThem) {
  UserWork work =
      WorkOn("status: {retiring: [{username: app, heldBy: [Connection/one]}]}", kRotation);
  EXPECT_THAT(Next(work).retiring[0].held_by, IsEmpty());
  work.leaving[0].plan.set_awaits_clients(true);
  EXPECT_THAT(Next(work).retiring[0].held_by, ElementsAre("Connection/one"));
}

TEST(StatusTest, ARevocationIsReportedAsDoneOnlyWhenItIs) {
  UserWork work = WorkOn("spec: {revoked: true}", "last_serial: 1 retirements {username: 'app'}");
  work.leaving[0].problem = absl::UnavailableError("no answer");
  EXPECT_EQ(Next(work).username, "app");
  EXPECT_THAT(HealthAfter(work).message, HasSubstr("not revoked yet"));

  work.leaving[0] = {.gone = true};
  EXPECT_EQ(Next(work), UserStatus{.last_serial = 1});
  EXPECT_EQ(HealthAfter(work).reason, kRevoked);
  EXPECT_EQ(HealthAfter(WorkOn("{spec: {revoked: true}, status: {movingFrom: ns/blue}}")).reason,
            "OnFormerServer");
}

TEST(StatusTest, ADeletionNamesWhatHoldsIt) {
  UserWork work = WorkOn("metadata: {deletionTimestamp: '2027-01-01T00:00:00Z'}",
                         "retirements {username: 'app'}");
  EXPECT_EQ(HealthAfter(work).reason, "Deleting");
  work.leaving[0].holders = {"Deployment/api"};
  EXPECT_THAT(HealthAfter(work).message, HasSubstr("waits for Deployment/api"));
}

TEST(StatusTest, ArrivingOnANewServerRetiresTheUserOnTheOldOne) {
  const UserStatus status =
      Next(WorkOn("status: {movingFrom: ns/blue}",
                  "current {secret_name: 'new' data {key: 'username' value: 'app-2'}}"));
  EXPECT_EQ(status.moving_from, "");
  ASSERT_EQ(status.retiring.size(), 1);
  EXPECT_EQ(status.retiring[0].username, "app");
  EXPECT_EQ(status.retiring[0].server, "ns/blue");
}

TEST(StatusTest, AFormerServerChangesOnlyItsOwnEntries) {
  UserWork work = WorkOn("status: {retiring: [{username: b, server: ns/blue}, {username: g}]}",
                         "retirements {username: 'b'}");
  work.server.name = "blue";
  work.leaving[0].gone = true;
  const UserStatus status = NextStatusOnFormerServer(work, kNow);
  EXPECT_EQ(status.secret_name, "old");
  ASSERT_EQ(status.retiring.size(), 1);
  EXPECT_EQ(status.retiring[0].username, "g");
}

TEST(ScheduleTest, AUserAtRestWaitsForAnEventOrForItsReview) {
  UserWork work = WorkOn();
  Schedule(work, kNow);
  EXPECT_EQ(work.again, kUntilChanged);
  *work.plan.mutable_review_at() = rpc::ToProto(kNow + absl::Hours(1));
  Schedule(work, kNow);
  EXPECT_EQ(work.again, absl::Hours(1));
  EXPECT_EQ(work.next, UserWork::Next::kWait);
}

TEST(ScheduleTest, AnIdleUserIsRememberedAndSampledAgainSoon) {
  UserWork work = WorkOn("{}", "retirements {id: 'user/a' idle_since {seconds: 5}}");
  Schedule(work, kNow);
  EXPECT_LT(work.again, absl::Seconds(1));
  EXPECT_EQ(work.memory.progress.idle_since().at("user/a").seconds(), 5);
}

TEST(ScheduleTest, ItPollsOnlyForHoldersWhoseEndIsNoEvent) {
  const auto next = [](std::string_view retirement, const Holders& holders) {
    UserWork work = WorkOn("{}", absl::StrCat("retirements {", retirement, "}"));
    work.secrets.credentials = {Credential("old", "app", "ns/green")};
    work.leaving[0].holders = holders;
    Schedule(work, kNow);
    return work.next;
  };
  EXPECT_EQ(next("secret_names: 'old'", {"Pod/a"}), UserWork::Next::kWait);
  EXPECT_EQ(next("secret_names: 'lost'", {"Pod/a"}), UserWork::Next::kBackOff);
  EXPECT_EQ(next("password_sources: 'theirs'", {"Pod/a"}), UserWork::Next::kBackOff);
  EXPECT_EQ(next("connections {name: 'one'}", {}), UserWork::Next::kBackOff);
}

TEST(CheckScopeTest, OnlyAnUnchangedBrokerSparesTheUsersThatNeededNothing) {
  const kube::Key busy{"ns", "busy"};
  CheckScope scope;
  EXPECT_EQ(scope.Begin("one", kNow), std::nullopt);
  scope.Include(busy);
  EXPECT_THAT(scope.Begin("one", kNow), ::testing::Optional(ElementsAre(busy)));
  scope.Exclude(busy);
  EXPECT_THAT(scope.Begin("one", kNow), ::testing::Optional(IsEmpty()));

  EXPECT_EQ(scope.Begin("two", kNow), std::nullopt);
  scope.Widen();
  EXPECT_EQ(scope.Begin("two", kNow), std::nullopt);
  EXPECT_NE(scope.Begin("two", kNow), std::nullopt);
  EXPECT_EQ(scope.Begin("two", kNow + CheckScope::kLongestWithoutAll), std::nullopt);
  for (int i = 0; i < 2; ++i) EXPECT_EQ(scope.Begin("", kNow), std::nullopt);
}

UserStatus Located(const UserWork& work) {
  const auto servers = [] {
    return std::vector{std::make_shared<const view::AmqpServer>(
        Yaml("{metadata: {namespace: ns, name: blue}, spec: {amqp: {hosts: ['blue:5672']}}}"))};
  };
  return Whereabouts(*work.user, work.secrets, servers).Status();
}

TEST(WhereaboutsTest, TheSecretsSayWhereAUserIsMovingFrom) {
  UserWork work = WorkOn();
  work.secrets.credentials = {Credential("old", "app", "ns/blue"),
                              Credential("older", "first", "ns/red")};
  const UserStatus status = Located(work);
  EXPECT_EQ(status.moving_from, "ns/blue");
  ASSERT_EQ(status.retiring.size(), 1);
  EXPECT_EQ(status.retiring[0].server, "ns/red");
}

TEST(WhereaboutsTest, ACredentialOfVersion1IsPlacedByItsHostsOnlyAfterAChangeOfSpec) {
  for (const bool changed : {false, true}) {
    UserWork work = WorkOn(changed ? "metadata: {generation: 2}" : "{}");
    work.secrets.credentials = {Credential("old", "app", "", "blue:5672")};
    EXPECT_EQ(Located(work).moving_from, changed ? "ns/blue" : "");
  }
}

TEST(DescribeWithoutBrokerTest, ItHasTheCredentialsOfEachServerAndNoPassword) {
  UserWork work = WorkOn("status: {retiring: [{username: app, server: ns/blue}]}");
  work.server.name = "blue";
  work.secrets.credentials = {Credential("b", "app", "ns/blue"),
                              Credential("g", "app", "ns/green")};

  const v1::Identity identity = DescribeWithoutBroker(work);
  EXPECT_EQ(identity.move().role(), v1::Move::ROLE_REPLACED);
  ASSERT_EQ(identity.credentials_size(), 1);
  EXPECT_EQ(identity.credentials(0).secret_name(), "b");
  ASSERT_EQ(identity.move().users_elsewhere_size(), 1);
  EXPECT_THAT(identity.move().users_elsewhere(0).secret_names(), ElementsAre("g"));
  EXPECT_THAT(identity.SerializeAsString(), ::testing::Not(HasSubstr("hunter2")));
}

}  // namespace
}  // namespace lockstep::gateway::identities
