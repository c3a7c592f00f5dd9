// The less direct ways of holding a user or its vhost.
#include "absl/strings/str_cat.h"
#include "lib/base/marks.h"
#include "lib/base/time.h"
#include "tests/e2e/amqp_fixture/amqp_fixture.h"

namespace lockstep::e2e {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;

class RevisionTest : public AmqpTest {
 protected:
  RevisionTest() : AmqpTest({"controller-manager"}) {}

  // A quota keeps its pod away, so that only its revisions can hold anything.
  void ApplyStatefulSet(const std::string& secret) const {
    Apply(absl::StrCat(R"(
apiVersion: v1
kind: ResourceQuota
metadata: {name: no-pods}
spec: {hard: {pods: "0"}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  updateStrategy: {rollingUpdate: {partition: 1}}
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: c, image: i, envFrom: [{secretRef: {name: )",
                       secret, "}}]}]}"));
  }
};

TEST_F(RevisionTest, TheOneThatAPartitionedStatefulSetsPodReturnsToHoldsItsUser) {
  AddRabbit();
  ApplyUser("app", "user: app");
  const Issued first = AwaitIssued("app");
  ApplyStatefulSet(first.secret);
  Eventually("it has a current revision", [&] {
    return !StringAt(Get("StatefulSet", "db"), "status", "currentRevision").empty();
  });

  Rotate("app", "one");
  const Issued second = AwaitIssued("app", first.secret);
  ApplyStatefulSet(second.secret);
  AwaitHeldBy("app", "app", ElementsAre("StatefulSet/db"));
  Consistently("it stays", [&] { return rabbit().Users().contains("app"); }, kPastQuietPeriod);
  EXPECT_TRUE(CanLogIn(first));

  Delete("StatefulSet", "db");
  AwaitUsers({second.username});
}

using HoldersTest = AmqpTest;

TEST_F(HoldersTest, RenderedConfigHoldsTheUserBeforeTheCacheHasItAndAfterItIsRenderedAgain) {
  StalledWatch stalled("configmaps");
  sandbox().Restart("gateway", {stalled.flag()});
  AddRabbit();
  ApplyUser("app", "user: app");
  const Issued first = AwaitIssued("app");
  Apply(R"(
apiVersion: v1
kind: ConfigMap
metadata: {name: rendered, annotations: {lockstep.dev/holds: '{"app": "app"}'}}
---
apiVersion: v1
kind: Pod
metadata: {name: reader}
spec: {containers: [{name: c, image: i, envFrom: [{configMapRef: {name: rendered}}]}]})");

  const absl::Time created =
      *ParseTimestamp(StringAt(Get("Pod", "reader"), "metadata", "creationTimestamp"));
  Eventually("the pod's second has ended",
             [&] { return absl::Now() > created + absl::Seconds(1); });

  Rotate("app", "one");
  const Issued second = AwaitIssued("app", first.secret);
  AwaitHeldBy("app", "app", ElementsAre("Pod/reader"));

  stalled.End();
  Annotate("ConfigMap", "rendered", marks::kHolds, DumpJson({{"app", second.username}}));
  Consistently("it stays", [&] { return rabbit().Users().contains("app"); }, kPastQuietPeriod);
  StopPod("reader");
  AwaitUsers({second.username});
  sandbox().Kill("gateway");
}

TEST_F(HoldersTest, AUserWithASuppliedPasswordKeepsADroppedVhostForPodsAndThenForConnections) {
  AddRabbit();
  ApplySecret("pw", {{"password", "mine"}});
  ApplyUser("app", "{user: app, passwordSecretKeyRef: {name: pw}, vhosts: [{name: old}]}");
  const Issued first = AwaitIssued("app");
  auto client = Connect("app", "mine", "old");
  RunPod("holder", first.secret, /*reconnects=*/true);

  Patch("AMQPUser", "app", "spec: {vhosts: [{name: new}]}");
  const Issued second = AwaitIssued("app", first.secret);
  EXPECT_THAT(StringAt(ConditionOf(Get("AMQPUser", "app"), "Ready"), "message"),
              HasSubstr("kept while in use: vhost old"));
  EXPECT_TRUE(CanLogIn(first, "old"));
  const auto moved_client = Connect("app", "mine", "new");
  StopPod("holder");
  const auto has_old_vhost = [&] { return !rabbit().Get("permissions/old/app").is_null(); };
  Consistently("the connection keeps it", has_old_vhost, kPastQuietPeriod);
  EXPECT_THAT(start().Logins("refused"), IsEmpty());

  client.reset();
  Eventually(
      "its Secret goes", [&] { return Credentials() == Args{second.secret}; },
      Patience() + absl::Seconds(30));
  EXPECT_FALSE(has_old_vhost());
  EXPECT_TRUE(moved_client->Running());
  EXPECT_THAT(Events("Repaired"), IsEmpty());
}

TEST_F(HoldersTest, AClientThatABrokerOutageCutOffGetsTimeToComeBack) {
  HttpProxy proxy(rabbit().management_url);
  AddRabbitBehind(proxy);
  ApplyUser("app", "user: app");
  const Issued first = AwaitIssued("app");
  auto client = Connect(first.username, first.password);
  Rotate("app", "one");
  AwaitHeldBy("app", "app", ElementsAre(StartsWith("Connection/")));

  proxy.Intercept([](const ProxiedRequest&) { return Fault{.drop_request = true}; });
  AwaitReason("AMQPUser", "app", "ConnectionLost");
  client.reset();
  proxy.Intercept(nullptr);
  AwaitReady("AMQPUser", "app");
  Consistently(
      "its user stays", [&] { return rabbit().Users().contains("app"); }, kPastQuietPeriod);
}

}  // namespace
}  // namespace lockstep::e2e
