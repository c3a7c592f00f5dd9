// Replacing a credential, and waiting for whatever holds the old one.
#include <atomic>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "lib/base/marks.h"
#include "lib/base/time.h"
#include "tests/e2e/amqp_fixture/amqp_fixture.h"

namespace lockstep::e2e {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::StartsWith;
using ::testing::UnorderedElementsAre;

using OverlapTest = EachRabbitTest;
ON_EACH_RABBIT(OverlapTest);

TEST_P(OverlapTest, TwoRotationsWithOneConsumerStuckRefuseNoLogin) {
  AddRabbit();
  ApplyUser("app", "user: app");
  const Issued first = AwaitIssued("app");
  RunPod("stuck", first.secret, /*reconnects=*/true);
  RunPod("mover-1", first.secret, /*reconnects=*/true);
  Eventually("they keep reconnecting", [&] { return start().Logins("login").size() > 20; });

  Rotate("app", "one");
  const Issued second = AwaitIssued("app", first.secret);
  EXPECT_THAT(second.username, StartsWith("app-"));
  EXPECT_NE(second.password, first.password);
  RunPod("mover-2", second.secret, /*reconnects=*/true);
  StopPod("mover-1");

  Rotate("app", "two");
  const Issued third = AwaitIssued("app", second.secret);
  EXPECT_EQ(StringAt(Get("AMQPUser", "app"), "status", "rotatedFor"), "two");
  RunPod("mover-3", third.secret, /*reconnects=*/true);
  AwaitHeldBy("app", first.username, AllOf(Contains("Pod/stuck"), Not(Contains("Pod/mover-1"))));
  AwaitHeldBy("app", second.username, Contains("Pod/mover-2"));

  StopPod("mover-2");
  AwaitUsers({first.username, third.username});
  ExpectQuiet(absl::Seconds(2));
  EXPECT_THAT(Credentials(), UnorderedElementsAre(first.secret, third.secret));
  EXPECT_TRUE(IsReady(Get("AMQPUser", "app")));

  StopPod("stuck");
  AwaitUsers({third.username});
  Eventually("nothing is retiring", [&] { return Retiring("app").is_null(); });
  EXPECT_THAT(Credentials(), ElementsAre(third.secret));
  EXPECT_THAT(start().Logins("refused"), IsEmpty());
  EXPECT_THAT(start().Logins("dropped"), IsEmpty());
}

TEST_P(OverlapTest, AConnectionFromOutsideTheClusterHoldsARenamedUser) {
  AddRabbit();
  ApplyUser("app", "user: before");
  const Issued before = AwaitIssued("app");
  auto client = Connect(before.username, before.password);

  ApplyUser("app", "user: after");
  EXPECT_EQ(AwaitIssued("app", before.secret).username, "after");
  AwaitHeldBy("app", "before", ElementsAre(StartsWith("Connection/127.0.0.1:")));
  Consistently("the client stays connected", [&] { return client->Running(); }, kPastQuietPeriod);
  Eventually("a check has counted it",
             [] { return sandbox().Metric("gateway", "lockstep_amqp_retiring_users") == 1; });

  client.reset();
  AwaitUsers({"after"});
}

TEST_P(OverlapTest, RevokingCutsOffEveryGenerationAndUnrevokingIssuesANewPassword) {
  AddRabbit();
  ApplyUser("app", "{user: app, copyToSecret: copy}");
  const Issued first = AwaitIssued("app");
  RunPod("old", first.secret);
  Rotate("app", "one");
  const Issued second = AwaitIssued("app", first.secret);
  const auto client = Connect(second.username, second.password);

  // Nor does a mistake elsewhere in the spec stand in its way.
  Patch("AMQPUser", "app", "spec: {revoked: true, tags: [administrator]}");
  AwaitReason("AMQPUser", "app", "Revoked");
  EXPECT_THAT(rabbit().Users(), IsEmpty());
  EXPECT_THAT(Credentials(), IsEmpty());
  EXPECT_EQ(StringAt(Get("AMQPUser", "app"), "status", "secretName"), "");
  EXPECT_THAT(client->Wait().err, HasSubstr("CONNECTION_FORCED"));

  Patch("AMQPUser", "app", "spec: {revoked: null, tags: null}");
  const Issued third = AwaitIssued("app");
  EXPECT_THAT((Args{first.secret, second.secret}), Not(Contains(third.secret)));
  EXPECT_TRUE(CanLogIn(third));
  EXPECT_FALSE(CanLogIn(first));
}

using RotationTest = AmqpTest;

TEST_F(RotationTest, RotatesOnScheduleAndDeletesAHeldUserAtItsDeadline) {
  AddRabbit("checkInterval: 1h");
  ApplyUser("app", "user: app");
  const Issued first = AwaitIssued("app");
  RunPod("stuck", first.secret);

  Patch("AMQPUser", "app", "spec: {rotation: {every: 3s}}");
  AwaitIssued("app", first.secret);
  Patch("AMQPUser", "app", "spec: {rotation: {every: null, deadline: 3s}}");
  Eventually("the first user is gone", [&] { return !rabbit().Users().contains(first.username); });
  const absl::Time gone = absl::Now();
  Eventually("a warning says so", [&] { return !Events("RetiredWhileHeld").empty(); });
  EXPECT_THAT(Events("RetiredWhileHeld"), ElementsAre(HasSubstr("Pod/stuck")));
  std::optional<absl::Time> published;
  for (const Json& event : List("Event")) {
    if (StringAt(event, "reason") != "Published") continue;
    EXPECT_THAT(StringAt(event, "message"), HasSubstr("rotation.every"));
    const absl::Time time = *ParseTimestamp(StringAt(event, "firstTimestamp"));
    published = std::min(published.value_or(time), time);
  }
  ASSERT_TRUE(published.has_value());
  EXPECT_GE(gone - *published, absl::Seconds(2));
}

TEST_F(RotationTest, APodThatStartedBeforeTheCopyChangedHoldsTheOldUser) {
  AddRabbit();
  ApplyUser("app", "{user: app, copyToSecret: copy}");
  const Issued first = AwaitIssued("app");
  EXPECT_EQ(SecretData("copy"), SecretData(first.secret));
  RunPod("before", "copy");

  Rotate("app", "one");
  const Issued second = AwaitIssued("app", first.secret);
  EXPECT_EQ(SecretData("copy"), SecretData(second.secret));
  RunPod("after", "copy");
  AwaitHeldBy("app", first.username, ElementsAre("Pod/before", StartsWith("Connection/")));
  StopPod("before");
  AwaitUsers({second.username});

  Patch("Secret", "copy", "stringData: {password: wrong, extra: key}");
  Eventually("the copy is put right",
             [&] { return SecretData("copy") == SecretData(second.secret); });
  Patch("AMQPUser", "app", "spec: {copyToSecret: moved}");
  Eventually("the new copy exists", [&] { return Exists("Secret", "moved"); });
  Consistently("the old copy stays while it is used", [&] { return Exists("Secret", "copy"); });
  EXPECT_THAT(StringAt(ConditionOf(AwaitReady("AMQPUser", "app"), "Ready"), "message"),
              HasSubstr("the earlier copy copy"));
  StopPod("after");
  AwaitGone("Secret", "copy");
}

TEST_F(RotationTest, TemplatesHoldAUserDirectlyByAnnotationOrThroughRenderedConfig) {
  AddRabbit();
  ApplyUser("app", "user: app");
  const Issued first = AwaitIssued("app");
  Apply(absl::StrCat(R"(
apiVersion: apps/v1
kind: Deployment
metadata: {name: direct}
spec:
  replicas: 0
  selector: {matchLabels: {a: b}}
  template:
    metadata: {labels: {a: b}}
    spec: {containers: [{name: c, image: i, envFrom: [{secretRef: {name: )",
                     first.secret, R"(}}]}]}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: annotated}
spec:
  schedule: "@yearly"
  jobTemplate:
    spec:
      template:
        metadata: {annotations: {lockstep.dev/holds: '{"app": "app"}'}}
        spec: {restartPolicy: Never, containers: [{name: c, image: i}]}
---
apiVersion: v1
kind: Secret
metadata: {name: rendered, annotations: {lockstep.dev/holds: '{"app": "app"}'}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: indirect}
spec:
  replicas: 0
  selector: {matchLabels: {a: c}}
  template:
    metadata: {labels: {a: c}}
    spec: {containers: [{name: c, image: i, envFrom: [{secretRef: {name: rendered}}]}]})"));

  Rotate("app", "one");
  const Issued second = AwaitIssued("app", first.secret);
  AwaitHeldBy("app", "app",
              ElementsAre("CronJob/annotated", "Deployment/direct", "StatefulSet/indirect"));
  ExpectQuiet();
  EXPECT_TRUE(CanLogIn(first));

  Delete("Deployment", "direct");
  Delete("CronJob", "annotated");
  Delete("StatefulSet", "indirect");
  AwaitUsers({second.username});
}

TEST_F(RotationTest, APodThatTheCacheHasNotSeenStillHolds) {
  const StalledWatch stalled("pods");
  sandbox().Restart("gateway", {stalled.flag()});
  AddRabbit();
  ApplyUser("app", "user: app");
  const Issued first = AwaitIssued("app");
  // It is never scheduled, so no connection speaks for it either.
  Apply(
      absl::StrCat("{apiVersion: v1, kind: Pod, metadata: {name: unseen}, spec: {containers: "
                   "[{name: c, image: i, envFrom: [{secretRef: {name: ",
                   first.secret, "}}]}]}}"));

  Rotate("app", "one");
  AwaitHeldBy("app", "app", ElementsAre("Pod/unseen"));
  EXPECT_TRUE(CanLogIn(first));
}

TEST_F(RotationTest, ASlowEmptyListOfConnectionsRetiresNobody) {
  HttpProxy proxy(rabbit().management_url);
  proxy.Intercept([](const ProxiedRequest& request) {
    if (!absl::StrContains(request.path, "/connections")) return Fault{};
    return Fault{.delay = absl::Seconds(4), .status = 200, .body = "[]"};
  });
  AddRabbitBehind(proxy);
  ApplyUser("app", "user: app");
  const Issued first = AwaitIssued("app");
  Rotate("app", "one");
  const Issued second = AwaitIssued("app", first.secret);

  EXPECT_THAT(StringAt(Retiring("app").at(0), "message"), HasSubstr("listing connections"));
  Consistently("both users stay", [&] { return rabbit().Users().size() == 2; }, absl::Seconds(8));
  EXPECT_TRUE(IsReady(Get("AMQPUser", "app")));
  proxy.Intercept(nullptr);
  AwaitUsers({second.username});
}

TEST_F(RotationTest, ASuccessorThatCannotLogInIsNeitherPublishedNorIssuedTwice) {
  TcpProxy listener(rabbit().address);
  AddRabbit(absl::StrCat("amqp: {hosts: ['", listener.address(), "']}"));
  ApplyUser("app", "user: app");
  const Issued first = AwaitIssued("app");

  listener.SetMode(TcpProxy::Mode::kRefuse);
  Rotate("app", "one");
  EXPECT_THAT(AwaitReason("AMQPUser", "app", "ConnectionLost"), HasSubstr(listener.address()));
  const auto unchanged = [&] {
    return StringAt(Get("AMQPUser", "app"), "status", "secretName") == first.secret &&
           Credentials().size() == 2 && rabbit().Users().size() == 2;
  };
  const double tries = sandbox().Metric("amqp", "lockstep_broker_logins_total");
  const absl::Time since = absl::Now();
  Consistently("the old credential stays", unchanged, kPastQuietPeriod);
  // One for each check, and a few while the backoff grows.
  EXPECT_LT(sandbox().Metric("amqp", "lockstep_broker_logins_total") - tries,
            10 + absl::ToDoubleSeconds(absl::Now() - since));

  const Args stored = Credentials();
  listener.SetMode(TcpProxy::Mode::kForward);
  EXPECT_THAT(stored, Contains(AwaitIssued("app", first.secret).secret));
}

TEST_F(RotationTest, ADeletedCredentialStartsARotationAndItsPodKeepsItsUser) {
  AddRabbit("checkInterval: 1h");
  ApplyUser("app", "user: app");
  const Issued lost = AwaitIssued("app");
  RunPod("holder", lost.secret, /*reconnects=*/true);

  Delete("Secret", lost.secret);
  const Issued next = AwaitIssued("app", lost.secret);
  EXPECT_NE(next.username, lost.username);
  AwaitHeldBy("app", lost.username, Contains("Pod/holder"));
  Consistently("it stays", [&] { return rabbit().Users().contains("app"); }, kPastQuietPeriod);
  EXPECT_FALSE(Exists("Secret", lost.secret)) << "a name never gets other content";

  StopPod("holder");
  AwaitUsers({next.username});
  EXPECT_THAT(start().Logins("refused"), IsEmpty());
}

TEST_F(RotationTest, NewHostsMakeANewSecretForTheSameUserAndARevertReusesTheOld) {
  AddRabbit();
  ApplyUser("app", "user: app");
  const Issued first = AwaitIssued("app");
  RunPod("holder", first.secret);

  // The first host is dead, so the proof must move on to the second.
  TcpProxy dead(rabbit().address);
  dead.SetMode(TcpProxy::Mode::kRefuse);
  AddRabbit(absl::StrCat("amqp: {hosts: ['", dead.address(), "', '", rabbit().address, "']}"));
  const Issued second = AwaitIssued("app", first.secret);
  EXPECT_EQ(second.username, first.username);
  EXPECT_EQ(second.password, first.password);
  const std::string login = "app:" + first.password + "@";
  EXPECT_EQ(SecretData(second.secret)["transport_url"],
            absl::StrCat("rabbit://", login, dead.address(), ",", login, rabbit().address, "/%2F"));

  AddRabbit();
  EXPECT_EQ(AwaitIssued("app", second.secret).secret, first.secret);
  Eventually("the unused Secret goes", [&] { return Credentials() == Args{first.secret}; });
}

TEST_F(RotationTest, MovingARunningWorkloadToAnotherVhostRefusesNoLogin) {
  AddRabbit();
  ApplyUser("app", "{user: app, vhosts: [{name: old}]}");
  const Issued first = AwaitIssued("app");
  RunPod("holder", first.secret, /*reconnects=*/true);

  ApplyUser("app", "{user: app, vhosts: [{name: new}]}");
  const Issued second = AwaitIssued("app", first.secret);
  EXPECT_TRUE(CanLogIn(second, "new"));
  EXPECT_FALSE(CanLogIn(second, "old"));
  EXPECT_TRUE(CanLogIn(first, "old"));
  EXPECT_THAT(start().Logins("refused"), IsEmpty());
}

TEST_F(RotationTest, APodWithAnOutdatedSecretKeepsItsVhostToo) {
  AddRabbit();
  ApplyUser("app", "{user: app, vhosts: [{name: old}]}");
  const Issued first = AwaitIssued("app");
  RunPod("holder", first.secret, /*reconnects=*/true);
  ApplyUser("app", "{user: app, vhosts: [{name: new}, {name: old}]}");
  const Issued second = AwaitIssued("app", first.secret);
  EXPECT_EQ(second.username, "app");

  ApplyUser("app", "{user: app, vhosts: [{name: new}]}");
  EXPECT_NE(AwaitIssued("app").username, "app");
  AwaitHeldBy("app", "app", Contains("Pod/holder"));
  EXPECT_TRUE(CanLogIn(first, "old"));
  EXPECT_THAT(start().Logins("refused"), IsEmpty());
}

TEST_F(RotationTest, APodThatIsNotInTheCacheKeepsItsVhostToo) {
  const StalledWatch stalled("pods");
  sandbox().Restart("gateway", {stalled.flag()});
  AddRabbit();
  ApplyUser("held", "{user: held, vhosts: [{name: old}]}");
  ApplyUser("unheld", "{user: unheld, vhosts: [{name: old}]}");
  const Issued held = AwaitIssued("held");
  const Issued unheld = AwaitIssued("unheld");
  RunPod("holder", held.secret, /*reconnects=*/true);

  for (const char* user : {"held", "unheld"})
    Patch("AMQPUser", user, "spec: {vhosts: [{name: new}]}");
  EXPECT_NE(AwaitIssued("held", held.secret).username, "held");
  EXPECT_EQ(AwaitIssued("unheld", unheld.secret).username, "unheld");
  EXPECT_TRUE(CanLogIn(held, "old"));
  EXPECT_THAT(start().Logins("refused"), IsEmpty());
  sandbox().Kill("gateway");
}

TEST_F(RotationTest, AVhostStaysWhileItsHoldersCannotBeRead) {
  HttpProxy proxy = HttpProxy::ForGateway();
  sandbox().Restart("gateway", {"--kubeconfig=" + proxy.WriteKubeconfig()});
  AddRabbit();
  ApplyUser("app", "{user: app, vhosts: [{name: old}]}");
  const Issued first = AwaitIssued("app");
  proxy.Intercept([](const ProxiedRequest& request) {
    return Fault{.status = absl::StrContains(request.path, "/deployments") ? 500 : 0};
  });

  ApplyUser("app", "{user: app, vhosts: [{name: new}]}");
  EXPECT_THAT(AwaitReason("AMQPUser", "app", "APIServerError"), HasSubstr("listing deployments"));
  EXPECT_TRUE(CanLogIn(first, "old"));
  proxy.Intercept(nullptr);
  EXPECT_EQ(AwaitIssued("app", first.secret).username, "app");
  sandbox().Kill("gateway");
}

TEST_F(RotationTest, ACredentialSurvivesACrashBetweenItsSecretAndTheBroker) {
  HttpProxy proxy(rabbit().management_url);
  proxy.Intercept(
      [](const ProxiedRequest& request) { return Fault{.drop_request = request.method == "PUT"}; });
  AddRabbitBehind(proxy);
  ApplyUser("app", "user: app");
  Eventually("the broker is being asked", [&] { return !proxy.Writes().empty(); });
  sandbox().Kill("gateway");
  sandbox().Kill("amqp");
  const Args stored = Credentials();
  ASSERT_EQ(stored.size(), 1) << "the Secret comes before the broker";
  const std::string password = SecretData(stored[0])["password"];
  EXPECT_THAT(rabbit().Users(), IsEmpty());

  proxy.Intercept(nullptr);
  sandbox().Start("amqp");
  sandbox().Start("gateway");
  const Issued app = AwaitIssued("app");
  EXPECT_EQ(app.username, "app");
  EXPECT_EQ(app.password, password);
  EXPECT_TRUE(CanLogIn(app));

  ExpectQuiet(absl::ZeroDuration());
  const Mark restart;
  // A gateway that ran meanwhile might rightly report that the service is away.
  sandbox().Stop("gateway");
  sandbox().Restart("amqp");
  sandbox().Start("gateway");
  Eventually("it checks again",
             [&] { return sandbox().Metric("gateway", "lockstep_amqp_users") == 1; });
  EXPECT_THAT(restart.GatewayWrites(), IsEmpty());
  EXPECT_EQ(Credentials(), stored);
}

TEST_F(RotationTest, ACreateWhoseReplyIsLostIsReadBackEvenWithoutAWatch) {
  HttpProxy api = HttpProxy::ForGateway();
  AddRabbit();
  AwaitReady("AMQPServer", "rabbit");
  std::atomic<int> creates = 0;
  api.Intercept([&](const ProxiedRequest& request) {
    if (absl::StrContains(request.path, "/secrets?") && absl::StrContains(request.path, "watch=")) {
      return Fault{.delay = absl::InfiniteDuration()};
    }
    const bool stores = request.method == "POST" && absl::StrContains(request.path, "/secrets");
    return Fault{.drop_reply = stores && ++creates == 1};
  });
  sandbox().Restart("gateway", {"--kubeconfig=" + api.WriteKubeconfig()});

  ApplyUser("app", "user: app");
  const Issued app = AwaitIssued("app");
  EXPECT_EQ(creates, 2);
  EXPECT_THAT(Credentials(), ElementsAre(app.secret));
  EXPECT_TRUE(CanLogIn(app));
  api.Intercept(nullptr);
}

}  // namespace
}  // namespace lockstep::e2e
