// What a set renders from a credential holds it, and what others use of a set's config stays.

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "lib/base/marks.h"
#include "tests/e2e/daemonset_fixture/fixture.h"

namespace lockstep::e2e {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;

class Holds : public DaemonSetTest {
 protected:
  // The pod has `expression` in its config, and never logs in as the shared user.
  void StartWithSharedUser(std::string_view expression) {
    AddServer();
    Apply(R"({apiVersion: lockstep.dev/v1, kind: AMQPUser, metadata: {name: notify},
              spec: {serverRef: {name: rabbit}, user: notify, copyToSecret: notify}})");
    AwaitReady("AMQPUser", "notify");
    Start(1, absl::StrCat("rollout: {paused: true}\n",
                          "valuesFrom: [{name: notify, secretRef: {name: notify}}]\n",
                          "configs: [{name: conf, files: {agent.conf: 'notify = {{ ", expression,
                          " }}'}}]"));
  }
  void Rotate() { Annotate("AMQPUser", "notify", marks::kRotate, "1"); }
  void AwaitHeldByThePod() {
    Eventually("the pod holds the old user", [&] {
      const Json user = Get("AMQPUser", "notify");
      return absl::StrContains(DumpJson(At(user, "status", "retiring")), "Pod/agent-node-0");
    });
  }
  void AwaitRetired() {
    Eventually("the old user is gone", [&] { return !broker().Users().contains("notify"); });
  }
};

TEST_F(Holds, ASharedUserStaysUntilNoPodHasItInItsConfig) {
  StartWithSharedUser("b64enc(values.notify.password)");
  Rotate();
  AwaitHeldByThePod();
  LosePod("node-0");
  AwaitHeldByThePod();
  Change("rollout: {paused: false}");
  AwaitRetired();
}

TEST_F(Holds, AUserWhoseRotationChangesNoConfigGoesWithoutARestart) {
  StartWithSharedUser("values.notify.vhost");
  const StringMap before = PodUids();
  Rotate();
  AwaitRetired();
  EXPECT_THAT(Restarted(before), IsEmpty());
}

TEST_F(Holds, APodWithoutTheAnnotationIsTracedThroughItsConfigInMidRotation) {
  StartWithSharedUser("values.notify.password");
  const StringMap before = PodUids();
  Rotate();
  AwaitHeldByThePod();
  sandbox().Kill("gateway");
  const std::string pod = NameOf(ChildOn("Pod", "node-0"));
  Annotate("Pod", pod, marks::kHolds, DumpJson({{pod, "u-node-0"}}));
  Annotate("Secret", ConfigName("node-0"), marks::kHolds, nullptr);
  Delete("Secret", "agent-lockstep-pods-0");
  RestartGateway();
  EXPECT_THAT(StringAt(Get("Pod", pod), "metadata", "annotations", marks::kHolds),
              HasSubstr(R"("notify":"notify")"));
  AwaitHeldByThePod();
  EXPECT_THAT(Restarted(before), IsEmpty());
}

TEST_F(Holds, AConfigStaysWhileAnotherWorkloadCanStartAPodWithIt) {
  Start(1);
  const std::string config = ConfigName("node-0");
  Apply(absl::StrCat(R"(
apiVersion: batch/v1
kind: CronJob
metadata: {name: backup}
spec:
  schedule: "0 0 1 1 *"
  jobTemplate: {spec: {template: {spec: {
    restartPolicy: Never, containers: [{name: c, image: i}],
    volumes: [{name: c, secret: {secretName: )",
                     config, "}}]}}}}"));
  for (const char* workers : {"5", "6", "7"}) {
    Change(absl::StrCat("values: {workers: ", workers, "}"));
    AwaitConfig({"node-0"}, absl::StrCat("workers = ", workers));
  }
  Delete("Node", "node-0");
  EXPECT_THAT(AwaitSetReason("ConfigInUse"), HasSubstr("CronJob/backup"));
  EXPECT_TRUE(Exists("Secret", config));
  Delete("CronJob", "backup");
  AwaitGone("Secret", config);
}

}  // namespace
}  // namespace lockstep::e2e
