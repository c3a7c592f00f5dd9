// Fields that the manifest does not have, and that other managers or the server left behind.
#include "absl/strings/match.h"
#include "tests/e2e/apply_fixture/fixture.h"

namespace lockstep::e2e {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

class TakeoverTest : public CliTest {
 protected:
  void KubectlApply(const Json& manifest) {
    Kubectl({"apply", "-f", "-"}, DumpJson(manifest)).Checked();
  }
  Json Data() const { return Get("ConfigMap", "config")["data"]; }

  const Json two_keys_ = With(ConfigMap("1"), "data: {b: x}");
  const Json web_ = With(Workload("Deployment"), "spec: {replicas: 0}");
  const Json recreated_ = With(web_, "spec: {strategy: {type: Recreate}}");
};

TEST_F(TakeoverTest, WhatKubectlAppliedLeavesWithTheManifestAndWhatOthersWroteStays) {
  KubectlApply(two_keys_);
  Patch("ConfigMap", "config", "data: {theirs: y1}");
  EXPECT_OUTCOMES(Put({two_keys_}), "unchanged");
  EXPECT_THAT(AsStrings(Run("diff", {ConfigMap("1")}).object()["fields"]), ElementsAre("data.b"));
  EXPECT_OUTCOMES(Put({ConfigMap("1")}), "updated");
  EXPECT_EQ(Data(), Yaml("{a: '1', theirs: y1}"));
  EXPECT_THAT(DumpJson(Get("ConfigMap", "config")), Not(HasSubstr("kubectl")));
  ExpectSettled({ConfigMap("1")});
}

TEST_F(TakeoverTest, SoDoesAKeyOfASecretsStringDataAndOneThatKubectlAddsLater) {
  const Json secret = With(ImmutableSecret("1"), "immutable: null");
  Put({secret});
  KubectlApply(With(secret, "stringData: {b: x}"));
  EXPECT_OUTCOMES(Put({secret}), "updated");
  EXPECT_EQ(SecretData("config"), (StringMap{{"a", "1"}}));
}

TEST_F(TakeoverTest, ARunThatDiesAfterTheTakeoverIsFinishedByTheNext) {
  Put({ConfigMap("1")});
  KubectlApply(two_keys_);
  proxy().Intercept([](const ProxiedRequest& request) {
    const bool applies =
        absl::StrContains(request.body, "\"kind\"") && !absl::StrContains(request.path, "dryRun");
    return Fault{.status = applies ? 403 : 0};
  });
  EXPECT_OUTCOMES(Put({ConfigMap("1")}, ViaProxy()), "failed");
  EXPECT_OUTCOMES(Put({ConfigMap("1")}), "updated");
  EXPECT_EQ(Data(), Yaml("a: '1'"));
}

TEST_F(TakeoverTest, AnotherManagersLeftoverIsAConflictAndNeverACauseToReplace) {
  const std::string uid = UidOf(Create(With(web_, "spec: {revisionHistoryLimit: 3}")));
  const Applied blocked = Put({recreated_});
  EXPECT_OUTCOMES(blocked, "blocked");
  EXPECT_THAT(blocked.message(), HasSubstr("--force-conflicts"));
  EXPECT_OUTCOMES(Put({recreated_}, {"--allow-replace"}), "updated");
  const Json live = Get("Deployment", "web");
  EXPECT_EQ(UidOf(live), uid);
  EXPECT_EQ(live["spec"]["strategy"], Yaml("type: Recreate"));
  EXPECT_EQ(live["spec"]["revisionHistoryLimit"], 3);
}

TEST_F(TakeoverTest, SeveralLeftoversGoAtOnceAndTheirNeighboursStay) {
  const auto with_container = [&](const Json& base, std::string_view container) {
    Json manifest = base;
    manifest["spec"]["template"]["spec"]["containers"][0].merge_patch(Yaml(container));
    return manifest;
  };
  ApplyObject(
      with_container(web_, R"({env: [{name: A, value: a}], ports: [{name: http, containerPort: 80}],
                                       livenessProbe: {httpGet: {port: 80}, failureThreshold: 9}})"),
      "helm");
  const Json wanted = with_container(recreated_, R"({
      env: [{name: A, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}],
      ports: [{name: http, containerPort: 81}], livenessProbe: {tcpSocket: {port: 81}}})");
  EXPECT_OUTCOMES(Put({wanted}, {"--force-conflicts"}), "updated");
  const Json container = Get("Deployment", "web")["spec"]["template"]["spec"]["containers"][0];
  EXPECT_FALSE(container["env"][0].contains("value"));
  EXPECT_EQ(container["ports"].size(), 1);
  EXPECT_FALSE(container["livenessProbe"].contains("httpGet"));
  EXPECT_EQ(container["livenessProbe"]["failureThreshold"], 9);
  ExpectSettled({wanted});
}

}  // namespace
}  // namespace lockstep::e2e
