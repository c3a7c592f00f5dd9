// What goes with a replaced or pruned object, and what the next step depends on.
#include <csignal>
#include <mutex>

#include "absl/strings/match.h"
#include "tests/e2e/apply_fixture/fixture.h"

namespace lockstep::e2e {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;

Json OwnedBy(Json object, const std::vector<Json>& owners) {
  for (const Json& owner : owners) {
    object["metadata"]["ownerReferences"].push_back({{"apiVersion", owner["apiVersion"]},
                                                     {"kind", owner["kind"]},
                                                     {"name", NameOf(owner)},
                                                     {"uid", UidOf(owner)}});
  }
  return object;
}

class DependentsTest : public CliTest {
 protected:
  static Json Database(std::string_view app, std::string_view when_deleted) {
    Json set = Workload("StatefulSet", app);
    set["spec"]["volumeClaimTemplates"] = {Claim("none")};
    set["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] = when_deleted;
    return set;
  }

  bool ClaimHasOwner() const {
    return !At(Get("PersistentVolumeClaim", "data-web-0"), "metadata", "ownerReferences").empty();
  }

  const Args set_ = {"--set", "shop"};
  const Json stays_ = Named(ConfigMap("1"), "stays");
};

TEST_F(DependentsTest, AStatefulSetThatWouldTakeItsClaimsIsBlockedUntilItRetainsThem) {
  Put({stays_, Database("old", "Delete")}, set_);
  Eventually("the claim is the set's", [&] { return ClaimHasOwner(); });
  const std::string claim = UidOf(Get("PersistentVolumeClaim", "data-web-0"));
  const Json replacement = Annotated(Database("new", "Delete"), "replace", "allow");
  for (const char* verb : {"diff", "apply"}) {
    for (const Applied& run : {Run(verb, {stays_, replacement}, set_), Run(verb, {stays_}, set_)}) {
      EXPECT_OUTCOMES(run, "unchanged blocked");
      EXPECT_THAT(run.message(1), AllOf(HasSubstr("data-web-0"), HasSubstr("Retain")));
    }
  }

  Put({stays_, Database("old", "Retain")}, set_);
  Eventually("the claim is free", [&] { return !ClaimHasOwner(); });
  EXPECT_OUTCOMES(Put({stays_, replacement}, set_), "unchanged replaced");
  const Json kept = Get("PersistentVolumeClaim", "data-web-0");
  EXPECT_EQ(UidOf(kept), claim);
  EXPECT_FALSE(kept["metadata"].contains("deletionTimestamp"));
}

TEST_F(DependentsTest, WhatAReplacedConfigMapOwnsIsKept) {
  Force({ConfigMap("1", true)});
  Create(OwnedBy(stays_, {Get("ConfigMap", "config")}));
  EXPECT_OUTCOMES(Force({ConfigMap("2", true)}), "replaced");
  EXPECT_THAT(At(Get("ConfigMap", "stays").at("metadata"), "ownerReferences"), IsEmpty());
}

TEST_F(DependentsTest, ASecretThatAWorkloadOwnsGoesOnlyIfItsManifestAllowsThat) {
  Put({Workload("Deployment", "old")});
  Create(OwnedBy(ImmutableSecret("1"), {Get("Deployment", "web")}));
  const Applied blocked = Force({Workload("Deployment", "new")});
  EXPECT_OUTCOMES(blocked, "blocked");
  EXPECT_THAT(blocked.message(), HasSubstr("Secret/config"));
  const Applied replaced = Put({Annotated(Workload("Deployment", "new"), "replace", "allow")});
  EXPECT_OUTCOMES(replaced, "replaced");
  EXPECT_EQ(replaced.message(), "this also deletes Secret/config");
}

TEST_F(DependentsTest, PruningFollowsChainsOfOwnersAndCountsEachOwner) {
  const Json first = Named(ConfigMap("1"), "first");
  const Json second = Named(ConfigMap("1"), "second");
  Put({stays_, first, second}, set_);
  const Json link =
      Create(OwnedBy(Yaml("{apiVersion: v1, kind: ServiceAccount, metadata: {name: link}}"),
                     {Get("ConfigMap", "first"), Get("ConfigMap", "second")}));
  Create(OwnedBy(Claim("a"), {link}));
  for (const char* verb : {"diff", "apply"}) {
    const Applied run = Run(verb, {stays_}, set_);
    EXPECT_OUTCOMES(run, "unchanged pruned blocked");
    EXPECT_THAT(run.message(2), HasSubstr("PersistentVolumeClaim/data"));
  }
  Put({stays_, Annotated(second, "prune", "allow")}, set_);
  EXPECT_EQ(Put({stays_}, set_).message(1), "this also deletes PersistentVolumeClaim/data");
}

TEST_F(DependentsTest, ANamespaceIsNotPrunedFromUnderWantedObjects) {
  const Cluster inner(ns() + "-inner");
  const Json name_space =
      Annotated(Named(Yaml("{apiVersion: v1, kind: Namespace}"), inner.ns()), "prune", "allow");
  const Json account = Yaml(
      "{apiVersion: v1, kind: ServiceAccount, metadata: {name: a, namespace: " + inner.ns() + "}}");
  Put({account, name_space}, set_);
  const Applied blocked = Put({account}, set_);
  EXPECT_OUTCOMES(blocked, "unchanged blocked");
  EXPECT_THAT(blocked.message(1), HasSubstr("ServiceAccount/a"));
  EXPECT_THAT(Put({stays_}, set_).message(2), HasSubstr("everything in it"));
}

TEST_F(DependentsTest, ANamespaceIsNotDeletedFromUnderAnObjectThatStays) {
  const Cluster inner(ns() + "-inner");
  const Manifests all = {
      Annotated(Named(Yaml("{apiVersion: v1, kind: Namespace}"), inner.ns()), "prune", "allow"),
      Annotated(Yaml("{apiVersion: v1, kind: ServiceAccount, metadata: {name: a, namespace: " +
                     inner.ns() + "}}"),
                "prune", "never")};
  Put(all, set_);
  EXPECT_OUTCOMES(Run("delete", all), "blocked blocked");
  const Applied pruned = Put({stays_}, set_);
  EXPECT_THAT(pruned.message(1), HasSubstr("would delete ServiceAccount/a"));
  EXPECT_FALSE(Get("Namespace", inner.ns())["metadata"].contains("deletionTimestamp"));
}

TEST_F(DependentsTest, AnOwnerThatCannotBeReadIsNotTakenForNone) {
  Put({stays_, ConfigMap("1")}, set_);
  const Json link =
      Create(OwnedBy(Yaml("{apiVersion: v1, kind: ServiceAccount, metadata: {name: link}}"),
                     {Get("ConfigMap", "config")}));
  Create(OwnedBy(Claim("a"), {link}));
  proxy().Intercept([](const ProxiedRequest& request) {
    return Fault{.status = request.path.ends_with("/serviceaccounts/link") ? 500 : 0};
  });
  Args flags = ViaProxy();
  flags.insert(flags.end(), set_.begin(), set_.end());
  const Applied run = Put({stays_}, flags);
  EXPECT_OUTCOMES(run, "unchanged failed");
  EXPECT_THAT(run.message(1), HasSubstr("reading ServiceAccount/link"));
}

TEST_F(DependentsTest, ACustomKindCalledNamespaceKeepsWhatItOwns) {
  const Json definition = Parse(R"(
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: buses.$NS.example.com}
spec:
  group: $NS.example.com
  scope: Namespaced
  names: {kind: Namespace, plural: buses, singular: bus}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}])")
                              .at(0);
  const Json bus =
      Parse("{apiVersion: $NS.example.com/v1, kind: Namespace, metadata: {name: bus}}").at(0);
  EXPECT_OUTCOMES(Put({bus, definition}, set_), "created created");
  const std::string path =
      absl::StrCat("/apis/", ns(), ".example.com/v1/namespaces/", ns(), "/buses/bus");
  Create(OwnedBy(Claim("a"), {Json::parse(Request("GET", path).body)}));
  EXPECT_THAT(Put({definition}, set_).message(1),
              HasSubstr("would delete PersistentVolumeClaim/data"));
  Delete("CustomResourceDefinition", NameOf(definition));
}

TEST_F(DependentsTest, AVersionThatAnotherRunTakesUpIsNotPruned) {
  const std::string version = Put({ImmutableSecret("1"), stays_}, set_).name();
  std::once_flag once;
  proxy().Intercept([&](const ProxiedRequest& request) {
    if (request.method == "DELETE") {
      std::call_once(once,
                     [&] { Put({ImmutableSecret("1"), MountingSecret(Workload("DaemonSet"))}); });
    }
    return Fault();
  });
  Args flags = ViaProxy();
  flags.insert(flags.end(), set_.begin(), set_.end());
  EXPECT_THAT(Put({stays_}, flags).output.err, HasSubstr("used by DaemonSet/web"));
  EXPECT_TRUE(Exists("Secret", version));
  proxy().Intercept(nullptr);
}

// An account that has its rights from the binding "ci", which it applies itself.
class OwnRightsTest : public CliTest {
 protected:
  void SetUp() override {
    CliTest::SetUp();
    Put({account_, Role("old"), Role("new"), Binding("ci", "old")}, {"--set", "ci"});
    as_ci_ = {"--kubeconfig", KubeconfigOf(*this, "ci"), "--set", "ci"};
    Eventually("the account has its rights",
               [&] { return Run("diff", {account_}, as_ci_).output.exit_code == 1; });
  }

  static Json Role(std::string_view name) {
    return Named(Yaml(R"({apiVersion: rbac.authorization.k8s.io/v1, kind: Role,
                          rules: [{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]})"),
                 name);
  }
  static Json Binding(std::string_view name, std::string_view role) {
    Json binding = Yaml(R"({apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding,
        roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role}, subjects: [{kind: ServiceAccount, name: ci}]})");
    binding["roleRef"]["name"] = role;
    return Named(binding, name);
  }

  const Json account_ = Yaml("{apiVersion: v1, kind: ServiceAccount, metadata: {name: ci}}");
  Args as_ci_;
};

TEST_F(OwnRightsTest, AnAccountReplacesItsOwnBinding) {
  EXPECT_OUTCOMES(Force({account_, Role("new"), Binding("ci", "new")}, as_ci_),
                  "unchanged unchanged replaced pruned");
  EXPECT_THAT(Names("RoleBinding"), ElementsAre("ci"));
  EXPECT_EQ(Get("RoleBinding", "ci")["roleRef"]["name"], "new");
}

TEST_F(OwnRightsTest, AnAccountPrunesItsBindingRoleOrSelfOnlyWithASuccessor) {
  const Applied blocked = Put({Role("new")}, as_ci_);
  EXPECT_OUTCOMES(blocked, "unchanged blocked blocked blocked");
  EXPECT_THAT(blocked.message(1), HasSubstr("lock out system:serviceaccount:" + ns() + ":ci"));
  EXPECT_OUTCOMES(Put({account_, Role("new"), Binding("renamed", "new")}, as_ci_),
                  "unchanged unchanged created pruned pruned");
}

class BackupTest : public CliTest {
 protected:
  // Kills a run once it has deleted the old object.
  void InterruptReplacement(const Json& manifest, Args flags = {}) {
    OnCreation({.delay = absl::InfiniteDuration(), .drop_request = true});
    flags.insert(flags.begin(), {"lockstep", "apply", "-f", "-", "--fixed-names", "--allow-replace",
                                 "-n", ns(), "--kubeconfig", proxy().WriteKubeconfig()});
    Child killed(flags, {.input = AsText({manifest})});
    AwaitGone(StringAt(manifest, "kind"), NameOf(manifest));
    killed.Signal(SIGKILL);
    killed.Wait();
    EXPECT_THAT(Backups(), Not(IsEmpty()));
  }

  std::vector<std::string> Backups() const { return Names("Secret", "lockstep.dev/backup"); }
};

TEST_F(BackupTest, TheNextRunFinishesWithTheLiveValuesOfIgnoredFields) {
  const auto web = [](std::string_view app) {
    return Annotated(With(Workload("Deployment", app), "spec: {replicas: 1}"), "ignore",
                     "/spec/replicas");
  };
  Put({web("old")});
  Kubectl({"scale", "deployment/web", "--replicas=0"}).Checked();
  InterruptReplacement(web("new"));
  proxy().Intercept([](const ProxiedRequest& request) {
    return Fault{.status = absl::StrContains(request.path, "backup") ? 500 : 0};
  });
  EXPECT_THAT(Put({web("new")}, ViaProxy()).message(), HasSubstr("looking for its backup"));
  EXPECT_OUTCOMES(Put({web("new")}), "created");
  EXPECT_EQ(Get("Deployment", "web")["spec"]["replicas"], 0);
  EXPECT_THAT(Backups(), IsEmpty());
}

TEST_F(BackupTest, TheNextRunPutsTheOldObjectBackIfItsOwnIsRefusedOrUnreadable) {
  // Its JSON does not fit one Secret.
  const std::string old(1'000'000, 'o');
  Force({ImmutableSecret(old)});
  for (const char* flaw : {"type: kubernetes.io/tls", "data: {b: not base64}"}) {
    InterruptReplacement(ImmutableSecret("new"));
    EXPECT_THAT(Backups(), SizeIs(2));
    const Applied failed = Force({With(ImmutableSecret("new"), flaw)});
    EXPECT_OUTCOMES(failed, "failed");
    EXPECT_THAT(failed.message(), HasSubstr("put back"));
    EXPECT_TRUE(SecretData("config").at("a") == old);
    EXPECT_THAT(Backups(), IsEmpty());
  }
}

TEST_F(BackupTest, ABackupOutlastsAFailureToPutItBackAndGoesWithItsSet) {
  Force({ConfigMap("1", true)}, {"--set", "shop"});
  InterruptReplacement(ConfigMap("2", true), {"--set", "shop"});
  proxy().Intercept([](const ProxiedRequest& request) {
    return Fault{.status = request.method == "GET" ? 0 : 403};
  });
  EXPECT_THAT(Force({ConfigMap("2", true)}, ViaProxy()).message(),
              HasSubstr("not be put back yet"));
  EXPECT_THAT(Backups(), SizeIs(1));
  Put({Named(ConfigMap("1"), "other")}, {"--set", "shop"});
  EXPECT_THAT(Backups(), IsEmpty());
}

TEST_F(BackupTest, NothingIsDeletedThatCannotBeBackedUp) {
  Force({ConfigMap("1", true)});
  proxy().Intercept([](const ProxiedRequest& request) {
    return Fault{.status = absl::StrContains(request.path, "/secrets/") ? 403 : 0};
  });
  Args flags = ViaProxy();
  flags.insert(flags.end(), {"--fixed-names", "--allow-replace"});
  for (const char* verb : {"diff", "apply"}) {
    EXPECT_EQ(Run(verb, {ConfigMap("2", true)}, flags).object()["reason"], "NoBackup");
  }
  EXPECT_EQ(Get("ConfigMap", "config")["data"]["a"], "1");
}

}  // namespace
}  // namespace lockstep::e2e
