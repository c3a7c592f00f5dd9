// A broker user stays while a workload that would log in as it is about to be written.
#include <atomic>
#include <memory>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/notification.h"
#include "lib/base/marks.h"
#include "tests/e2e/harness/fixture.h"
#include "tests/e2e/harness/proxy.h"

namespace lockstep::e2e {
namespace {

using ::testing::Contains;
using ::testing::IsEmpty;

bool Writes(const ProxiedRequest& request, std::string_view plural) {
  return (request.method == "PATCH" || request.method == "POST") &&
         absl::StrContains(request.path, absl::StrCat("/", plural)) &&
         !absl::StrContains(request.path, "dryRun");
}

class UnwrittenWorkloadTest : public E2eTest {
 protected:
  void SetUp() override {
    E2eTest::SetUp();
    AddNodes(1, kCompute);
    RestartGateway();
    AddServer();
  }

  void RestartGateway() const {
    sandbox().Restart("gateway", {"--kubeconfig=" + proxy_.WriteKubeconfig()});
  }

  void AwaitOldUserHeldBy(std::string_view holder) const {
    Eventually(absl::StrCat(holder, " holds the old user"), [&] {
      return absl::StrContains(DumpJson(Get("AMQPUser", "nova-api")["status"]["retiring"]), holder);
    });
    EXPECT_THAT(broker().Users(), Contains("nova-api"));
  }

  // Applies `manifests`, and rotates the user while the first write to `plural` is under way.
  void RotateDuringAWrite(const std::string& manifests, const std::string& plural,
                          std::string_view holder) {
    const auto arrived = std::make_shared<std::atomic<bool>>();
    const auto may_land = std::make_shared<absl::Notification>();
    const absl::Cleanup let_it_land = [&] { may_land->Notify(); };
    proxy_.Intercept([=](const ProxiedRequest& request) {
      if (Writes(request, plural)) {
        *arrived = true;
        may_land->WaitForNotification();
      }
      return Fault{};
    });
    Apply(manifests);
    Eventually("the write is under way", [&] { return arrived->load(); });
    Annotate("AMQPUser", "nova-api", marks::kRotate, "1");
    AwaitOldUserHeldBy(holder);
  }

  void ExpectACleanEnd() {
    Eventually("the old user is gone", [&] { return !broker().Users().contains("nova-api"); });
    EXPECT_THAT(start().Logins("refused"), IsEmpty());
  }

  HttpProxy proxy_ = HttpProxy::ForGateway();
};

TEST_F(UnwrittenWorkloadTest, AManifestSetHoldsTheCredentialThatItIsApplying) {
  RotateDuringAWrite(ReadText("examples/api.yaml"), "deployments", "ManifestSet/nova-api");
  ExpectACleanEnd();
}

TEST_F(UnwrittenWorkloadTest, AConfiguredDaemonSetHoldsTheSharedCredentialOfAPodThatItIsCreating) {
  RotateDuringAWrite(R"(
apiVersion: lockstep.dev/v1
kind: AMQPUser
metadata: {name: nova-api}
spec: {serverRef: {name: rabbit}, user: nova-api}
---
apiVersion: lockstep.dev/v1
kind: ConfiguredDaemonSet
metadata: {name: agent}
spec:
  amqpUsers: [{as: api, name: nova-api}]
  configs: [{name: config, files: {agent.conf: "transport_url = {{ amqp.api.transport_url }}"}}]
  template:
    spec:
      nodeSelector: {role: compute}
      containers: [{name: agent, image: "agent:1", volumeMounts: [{name: c, mountPath: /etc/c}]}]
      volumes: [{name: c, secret: {secretName: config}}]
)",
                     "pods", "ConfiguredDaemonSet/agent");
  ExpectACleanEnd();
}

TEST_F(UnwrittenWorkloadTest, ABackupHoldsTheUserOfTheWorkloadThatItWouldPutBack) {
  Apply(ReadText("examples/api.yaml"));
  Json resources = AwaitReady("ManifestSet", "nova-api")["spec"]["resources"];
  proxy_.Intercept([](const ProxiedRequest& request) {
    return Fault{.status = Writes(request, "deployments") ? 503 : 0};
  });
  Json& spec = resources[1]["spec"];
  spec["selector"]["matchLabels"]["app"] = spec["template"]["metadata"]["labels"]["app"] = "other";
  PatchObject("ManifestSet", "nova-api",
              {{"spec", {{"allowReplace", true}, {"resources", resources}}}});
  AwaitGone("Deployment", "nova-api");
  Annotate("AMQPUser", "nova-api", marks::kRotate, "1");
  Eventually("there is a new user", [&] {
    return StringAt(Get("AMQPUser", "nova-api"), "status", "username") != "nova-api";
  });
  RestartGateway();
  AwaitOldUserHeldBy("backup");

  proxy_.Intercept(nullptr);
  ExpectACleanEnd();
}

}  // namespace
}  // namespace lockstep::e2e
