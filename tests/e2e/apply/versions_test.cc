#include "absl/strings/match.h"
#include "lib/manifest/references.h"
#include "tests/e2e/apply_fixture/fixture.h"

namespace lockstep::e2e {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;
using ::testing::SizeIs;

class VersionsTest : public CliTest {
 protected:
  // Secrets sort after ConfigMaps, of which each pod is given one.
  std::string ReferenceOf(std::string_view kind, std::string_view name) const {
    return manifest::References(Get(kind, name)).back().name;
  }

  const Args keep_none_ = {"--keep-versions", "0", "--version-grace", "0s"};
};

TEST_F(VersionsTest, EveryKindOfReferrerPointsAtTheGeneratedName) {
  const Json pod = MountingSecret(Job("job:1"))["spec"]["template"];
  Json cron = Yaml(
      "{apiVersion: batch/v1, kind: CronJob, metadata: {name: c}, spec: {schedule: '@yearly'}}");
  cron["spec"]["jobTemplate"]["spec"]["template"] = pod;
  const Manifests all = {
      ImmutableSecret("1"),
      MountingSecret(Workload("Deployment", "a")),
      MountingSecret(Workload("StatefulSet", "b")),
      MountingSecret(Workload("DaemonSet", "c")),
      MountingSecret(Workload("ReplicaSet", "d")),
      MountingSecret(Job("job:1")),
      cron,
      With(pod, "{apiVersion: v1, kind: Pod, metadata: {name: p}}"),
      Yaml("{apiVersion: v1, kind: ServiceAccount, metadata: {name: s}, imagePullSecrets: [{name: "
           "config}]}"),
      Yaml(R"({apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: i},
               spec: {tls: [{secretName: config}], defaultBackend: {service: {name: w, port: {number: 1}}}}})"),
  };
  const Applied applied = Put(all);
  ASSERT_EQ(applied.output.exit_code, 0) << applied.output;
  EXPECT_THAT(applied.name(), MatchesRegex("config-[a-z0-9]{10}"));
  for (const Json& referrer : absl::MakeConstSpan(all).subspan(1)) {
    EXPECT_EQ(ReferenceOf(StringAt(referrer, "kind"), NameOf(referrer)), applied.name())
        << referrer;
  }
  ExpectSettled(all);
}

TEST_F(VersionsTest, ARevertReusesTheVersionThatStillExists) {
  const Json web = MountingSecret(Workload("Deployment"));
  const std::string first = Put({ImmutableSecret("1"), web}).name();
  EXPECT_OUTCOMES(Put({ImmutableSecret("2"), web}), "created updated");
  EXPECT_NE(ReferenceOf("Deployment", "web"), first);
  EXPECT_OUTCOMES(Put({ImmutableSecret("1"), web}), "unchanged updated");
  EXPECT_EQ(ReferenceOf("Deployment", "web"), first);
}

TEST_F(VersionsTest, ASecretsNameDoesNotFollowFromItsContent) {
  const std::string first = Put({ImmutableSecret("1")}).name();
  Delete("Secret", first);
  EXPECT_NE(Put({ImmutableSecret("1")}).name(), first);
}

TEST_F(VersionsTest, AnExistingFixedNameWithEqualContentIsUsedAsItIs) {
  const Manifests all = {ImmutableSecret("1"), MountingSecret(Workload("Deployment"))};
  Kubectl({"apply", "-f", "-"}, AsText(all)).Checked();
  EXPECT_OUTCOMES(Put(all), "unchanged unchanged");
  EXPECT_THAT(Names("Secret"), ElementsAre("config"));
}

TEST_F(VersionsTest, AVersionedJobRunsAgainOnlyForNewContent) {
  const Json job = Annotated(MountingSecret(Job("job:1")), "naming", "versioned");
  const std::string first = Put({job, ImmutableSecret("1")}).name();
  ExpectSettled({job, ImmutableSecret("1")});
  // Without a node the first never ends, so it and its Secret stay.
  EXPECT_OUTCOMES(Put({job, ImmutableSecret("2")}, keep_none_), "created created");
  AddNode("a");
  AwaitCondition("Job", first, "Complete", "True");
  EXPECT_OUTCOMES(Put({job, ImmutableSecret("2")}, keep_none_), "unchanged unchanged pruned");
  EXPECT_OUTCOMES(Put({job, ImmutableSecret("2")}, keep_none_), "unchanged unchanged pruned");
  EXPECT_THAT(List("Job"), SizeIs(1));
}

TEST_F(VersionsTest, AnOldVersionStaysForItsPodsWhileTheNewOneIsUnready) {
  AddNode("a");
  const Json web = MountingSecret(Workload("Deployment"));
  const std::string good = Put({ImmutableSecret("good"), web}).name();
  Eventually("a pod runs", [&] { return ReadyPods().size() == 1; });
  const std::string pod = NameOf(ReadyPods()[0]);
  EXPECT_OUTCOMES(Put({ImmutableSecret("sandbox-crash"), web}, keep_none_), "created updated");
  Eventually("the new pod exists", [&] { return List("Pod").size() == 2; });

  Delete("Pod", pod);
  AwaitGone("Pod", pod);
  EXPECT_OUTCOMES(Put({ImmutableSecret("sandbox-crash"), web}, keep_none_), "unchanged unchanged");
  Eventually("the old pod is back", [&] { return ReadyPods().size() == 1; });
  EXPECT_EQ(ReferenceOf("Pod", NameOf(ReadyPods()[0])), good);
}

TEST_F(VersionsTest, NothingIsCollectedWhenItsUsersCannotBeListed) {
  Put({ImmutableSecret("1")});
  proxy().Intercept([](const ProxiedRequest& request) {
    return Fault{.status = absl::StrContains(request.path, "/pods") ? 404 : 0};
  });
  Args flags = ViaProxy();
  flags.insert(flags.end(), keep_none_.begin(), keep_none_.end());
  EXPECT_THAT(Put({ImmutableSecret("2")}, flags).output.err, HasSubstr("old versions were kept"));
  EXPECT_THAT(List("Secret"), SizeIs(2));
  EXPECT_OUTCOMES(Put({ImmutableSecret("2")}, keep_none_), "unchanged pruned");
}

TEST_F(VersionsTest, AWorkloadWaitsForAVersionThatCouldNotBeMade) {
  const Applied applied = Put({With(ImmutableSecret("1"), "type: kubernetes.io/tls"),
                               MountingSecret(Workload("Deployment")), Named(ConfigMap("1"), "x")});
  EXPECT_OUTCOMES(applied, "failed blocked created");
  EXPECT_THAT(applied.message(0), HasSubstr("tls.crt"));
  EXPECT_FALSE(Exists("Deployment", "web"));
}

class SetTest : public CliTest {
 protected:
  const Args set_ = {"--set", "shop"};
  const Json stays_ = Named(ConfigMap("1"), "stays");
};

TEST_F(SetTest, WhatLeavesIsPrunedWorkloadsFirst) {
  AddNode("a");
  const Manifests all = {stays_, ImmutableSecret("1"), MountingSecret(Workload("Deployment")),
                         Claim("a"), Annotated(Named(ConfigMap("1"), "kept"), "prune", "never")};
  Put(all, set_);
  ExpectSettled(all, set_);
  Eventually("a pod runs", [&] { return ReadyPods().size() == 1; });
  EXPECT_OUTCOMES(Run("diff", {stays_}, set_), "unchanged pruned pruned");

  const Applied applied = Put({stays_}, set_);
  EXPECT_OUTCOMES(applied, "unchanged pruned pruned");
  EXPECT_EQ(applied.name(1), "web");
  EXPECT_THAT(Names("Secret"), ElementsAre("lockstep-set-shop"));
  EXPECT_TRUE(Exists("PersistentVolumeClaim", "data"));
  EXPECT_FALSE(Get("ConfigMap", "kept")["metadata"]["annotations"].contains("lockstep.dev/owner"));
  ExpectSettled({stays_}, set_);
}

TEST_F(SetTest, NothingIsPrunedWhileInUseAfterAFailureOrForEmptyInput) {
  Put({stays_, ConfigMap("1")}, set_);
  EXPECT_OUTCOMES(Put({With(stays_, "typo: 1")}, set_), "failed");
  EXPECT_THAT(Put({}, set_).output.err, HasSubstr("no objects"));
  ApplyObject(MountingConfigMap(Workload("DaemonSet")));
  EXPECT_THAT(Put({stays_}, set_).output.err, HasSubstr("used by DaemonSet/web"));
  EXPECT_TRUE(Exists("ConfigMap", "config"));
  Delete("DaemonSet", "web");
  EXPECT_OUTCOMES(Put({stays_}, set_), "unchanged pruned");
}

TEST_F(SetTest, AnObjectThatMovedToAnotherSetOrWasRemadeByHandIsLeft) {
  Put({stays_, ConfigMap("1"), Named(ConfigMap("1"), "remade")}, set_);
  EXPECT_OUTCOMES(Put({stays_}), "unchanged");
  EXPECT_OUTCOMES(Put({ConfigMap("1")}, {"--set", "other", "--adopt"}), "updated");
  Delete("ConfigMap", "remade");
  Create(Named(ConfigMap("1"), "remade"));
  EXPECT_OUTCOMES(Put({stays_}, set_), "unchanged");
  EXPECT_THAT(Names("ConfigMap"), ::testing::IsSupersetOf({"config", "remade"}));
}

TEST_F(SetTest, ADeletedVersionComesBackUnderItsName) {
  const std::string name = Put({ImmutableSecret("1")}, set_).name();
  Delete("Secret", name);
  EXPECT_EQ(Put({ImmutableSecret("1")}, set_).name(), name);
}

TEST_F(SetTest, ASetMayCreateItsOwnNamespaceAndDiffWritesNothing) {
  const Cluster fresh(ns() + "-new");
  const Manifests all = {ImmutableSecret("1"),
                         Named(Yaml("{apiVersion: v1, kind: Namespace}"), fresh.ns())};
  const Args flags = {"--set", "shop", "-n", fresh.ns()};
  EXPECT_OUTCOMES(Run("diff", all, flags), "created created");
  EXPECT_FALSE(Exists("Namespace", fresh.ns()));
  EXPECT_OUTCOMES(Put(all, flags), "created created");
  EXPECT_THAT(fresh.Names("Secret"), Contains("lockstep-set-shop"));
  Delete("Namespace", fresh.ns());
}

}  // namespace
}  // namespace lockstep::e2e
