#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "tests/e2e/harness/proxy.h"
#include "tests/e2e/manifestset/fixture.h"

namespace lockstep::e2e {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;

Json Fixed(std::string_view value) { return Annotated(ConfigMap(value, true), "naming", "fixed"); }

TEST_F(ManifestSetTest, AppliesInOrderAsItsAccountAndIsReadyOnceHealthy) {
  Declare(
      {MountingSecret(Workload("Deployment")), ImmutableSecret("1"),
       Yaml(
           "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}")});
  Eventually("it waits for the pod", [&] {
    return absl::StrContains(AwaitSetReason("Progressing"),
                             "Deployment/web: 0 of 1 pods are available");
  });
  AddNode("a");
  EXPECT_EQ(IntAt(AwaitReady("ManifestSet", "set"), "status", "ready"), 3);
  ExpectQuiet();

  std::vector<std::string> order;
  for (const Write& write : start().GatewayWrites()) {
    if (write.impersonated == "system:serviceaccount:" + ns() + ":deployer") {
      order.push_back(write.resource);
    }
  }
  EXPECT_THAT(order, ElementsAre("secrets", "services", "deployments"));
  const Json metadata = Get("Deployment", "web")["metadata"];
  EXPECT_EQ(metadata["ownerReferences"][0]["uid"], UidOf(Get("ManifestSet", "set")));
  EXPECT_THAT(DumpJson(metadata), Not(HasSubstr("flux")));
  EXPECT_EQ(IntAt(Get("ManifestSet", "set"), "metadata", "generation"), 1);
}

TEST_F(ManifestSetTest, HasOnlyItsAccountsRightsAndOnlyItsNamespace) {
  Declare({ConfigMap("1")}, "serviceAccountName: default");
  EXPECT_THAT(AwaitSetReason("Forbidden"), HasSubstr(ns() + ":default"));
  EXPECT_FALSE(Exists("ConfigMap", "config"));

  Declare({With(Named(ConfigMap("1"), "away"), "metadata: {namespace: default}"),
           Named(Yaml("{apiVersion: v1, kind: Namespace}"), ns() + "-x"), ConfigMap("1")});
  AwaitSetReason("OutsideNamespace");
  EXPECT_EQ(IntAt(Get("ManifestSet", "set"), "status", "ready"), 1);
  EXPECT_FALSE(Cluster("default").Exists("ConfigMap", "away"));
}

TEST_F(ManifestSetTest, LeavesTheBackupsOfOtherNamespacesAlone) {
  Cluster other(ns() + "-other");
  Create(Named(Yaml("{apiVersion: v1, kind: Namespace}"), other.ns()));
  // The first part of a backup that another run is still writing.
  Json part = Yaml(
      "{apiVersion: v1, kind: Secret, metadata: {name: part, labels: {lockstep.dev/backup: "
      "'true'}}}");
  other.Create(Annotated(Annotated(part, "backup-parts", "2"), "backup-of",
                         "ConfigMap/" + other.ns() + "/config"));
  Declare({With(ConfigMap("1"), "metadata: {namespace: " + other.ns() + "}")});
  AwaitSetReason("OutsideNamespace");
  EXPECT_TRUE(other.Exists("Secret", "part"));
}

TEST_F(ManifestSetTest, OneChangeOfAnImmutableObjectIsOneReplacement) {
  for (const char* value : {"1", "2"}) {
    Settle({Fixed(value)}, "allowReplace: true");
    for (int i = 0; i < 3; ++i) Poke();
  }
  ExpectQuiet(absl::Seconds(1));
  EXPECT_EQ(Value(), "2");
  EXPECT_THAT(WritesTo("configmaps"), ElementsAre("patch", "delete", "patch"));
}

TEST_F(ManifestSetTest, ABlockedObjectNamesTheFieldAndItsSiblingsGoOn) {
  AddNode("a");
  Settle({Workload("Deployment", "old"), ConfigMap("1")});
  const std::string uid = UidOf(Get("Deployment", "web"));
  Declare({Workload("Deployment", "new"), ConfigMap("2")});
  EXPECT_THAT(AwaitSetReason("ReplacementNeeded"),
              AllOf(HasSubstr("spec.selector"), HasSubstr("allowReplace")));
  AwaitCondition("ManifestSet", "set", "Stalled", "True");
  EXPECT_EQ(UidOf(Get("Deployment", "web")), uid);
  EXPECT_EQ(Value(), "2");

  Settle({Workload("Deployment", "new"), ConfigMap("2")}, "allowReplace: true");
  EXPECT_THAT(List("ReplicaSet"), SizeIs(1));
  EXPECT_THAT(WritesTo("deployments"), ElementsAre("patch", "delete", "patch"));
}

TEST_F(ManifestSetTest, ABoundClaimIsNeverReplacedAndAStatefulSetKeepsItsClaims) {
  ApplyObject(Named(Yaml(R"({apiVersion: v1, kind: PersistentVolume, spec: {hostPath: {path: /x},
      accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}}})"),
                    ns()));
  const auto stateful = [](const char* labels) {
    Json claim = With(Claim("none"), absl::StrCat("metadata: {labels: ", labels, "}"));
    Json set = With(Workload("StatefulSet"), "spec: {replicas: 0}");
    set["spec"]["volumeClaimTemplates"] = Json::array({claim});
    return set;
  };
  Settle({Claim(""), stateful("{}")}, "allowReplace: true");
  const std::string uid = UidOf(Get("PersistentVolumeClaim", "data"));
  Declare({Claim("other"), stateful("{a: b}")}, "allowReplace: true");
  EXPECT_THAT(AwaitSetReason("ReplacementForbidden"), HasSubstr("spec.storageClassName"));
  Poke();
  EXPECT_EQ(UidOf(Get("PersistentVolumeClaim", "data")), uid);
  EXPECT_THAT(WritesTo("persistentvolumeclaims"), ElementsAre("patch"));
  EXPECT_THAT(StringAt(Get("ManifestSet", "set")["status"]["objects"][1], "note"),
              HasSubstr("existing claims are unchanged"));
  Delete("PersistentVolume", ns());
}

TEST_F(ManifestSetTest, AGatewayKilledBetweenDeleteAndCreateRunsTheJobOnce) {
  AddNode("a");
  Settle({Job("job:1")}, "allowReplace: true");
  const std::string old_pod = Names("Pod").at(0);

  HttpProxy proxy = HttpProxy::ForGateway();
  proxy.Intercept([](const ProxiedRequest& request) {
    const bool creates = request.method == "PATCH" && absl::StrContains(request.path, "/jobs/") &&
                         !absl::StrContains(request.path, "dryRun");
    return creates ? Fault{.delay = absl::InfiniteDuration(), .drop_request = true} : Fault();
  });
  sandbox().Restart("gateway", {"--kubeconfig=" + proxy.WriteKubeconfig()});
  Declare({Job("job:2")}, "allowReplace: true");
  AwaitGone("Job", "job");
  sandbox().Kill("gateway");

  for (int starts = 0; starts < 2; ++starts) {
    sandbox().Restart("gateway");
    AwaitReady("ManifestSet", "set");
    Poke();
  }
  EXPECT_THAT(Names("Pod"), ElementsAre(Not(old_pod)));
  EXPECT_THAT(WritesTo("jobs"), ElementsAre("patch", "delete", "patch"));
}

TEST_F(ManifestSetTest, AJobThatItsTtlRemovedIsNotRunAgain) {
  AddNode("a");
  const auto job = [](const char* image) {
    return With(Job(image), "spec: {ttlSecondsAfterFinished: 0}");
  };
  Settle({job("job:1")});
  AwaitGone("Job", "job");
  sandbox().Restart("gateway");
  Poke();
  ExpectQuiet(absl::Seconds(1));
  // It was created, and given its TTL once it had succeeded.
  EXPECT_THAT(WritesTo("jobs"), SizeIs(2));
  AwaitReady("ManifestSet", "set");
  Settle({job("job:2")});
  Eventually("a changed Job runs", [&] { return WritesTo("jobs").size() == 4; });
}

TEST_F(ManifestSetTest, AJobThatFailsWhileTheGatewayIsDownStaysFailedOnceItsTtlHasRemovedIt) {
  Declare({With(Job("sandbox-fail"), "spec: {ttlSecondsAfterFinished: 0}")});
  AwaitSetReason("Progressing");
  sandbox().Stop("gateway");
  AddNode("a");
  AwaitCondition("Job", "job", "Failed", "True");
  sandbox().Start("gateway");
  AwaitGone("Job", "job");
  Eventually("the set says so", [&] {
    return absl::StrContains(AwaitSetReason("Unhealthy"), "it failed, and is gone");
  });
}

TEST_F(ManifestSetTest, AJobThatIsDeletedWhileItRunsIsNotTakenForDone) {
  Declare({With(Job("job:1"), "spec: {ttlSecondsAfterFinished: 60}")});
  AwaitSetReason("Progressing");
  Delete("Job", "job", {{"propagationPolicy", "Background"}});
  EXPECT_THAT(AwaitSetReason("Unhealthy"), HasSubstr("not seen to finish"));
  EXPECT_FALSE(Exists("Job", "job"));
}

TEST_F(ManifestSetTest, AnAdoptedDeploymentIsUpdatedInPlaceAndLosesWhatKubectlLeft) {
  const Json web = With(Workload("Deployment"), "spec: {replicas: 0}");
  Kubectl({"apply", "-f", "-"}, DumpJson(With(web, "spec: {minReadySeconds: 5}"))).Checked();
  const std::string uid = UidOf(Get("Deployment", "web"));
  Settle({Annotated(With(web, "spec: {strategy: {type: Recreate}}"), "adopt", "true")},
         "allowReplace: true");
  const Json live = Get("Deployment", "web");
  EXPECT_EQ(UidOf(live), uid);
  EXPECT_FALSE(live["spec"].contains("minReadySeconds"));
}

TEST_F(ManifestSetTest, DeletingItDoesNotWaitForItsOwnAccount) {
  Settle({ConfigMap("1"),
          Annotated(Yaml("{apiVersion: v1, kind: ServiceAccount, metadata: {name: deployer}}"),
                    "adopt", "true")});
  Declare({ConfigMap("1")});
  EXPECT_THAT(AwaitSetReason("LockOut"), HasSubstr("ServiceAccount/deployer"));
  DeleteSet();
  AwaitGone("ServiceAccount", "deployer");
}

TEST_F(ManifestSetTest, AFailedJobStallsTheSet) {
  AddNode("a");
  Declare({Job("sandbox-fail")});
  EXPECT_THAT(AwaitSetReason("Unhealthy"), HasSubstr("Job/job"));
}

TEST_F(ManifestSetTest, TwentyEditsLeaveABoundedHistory) {
  AddNode("a");
  const Json web =
      With(MountingConfigMap(Workload("Deployment")), "spec: {revisionHistoryLimit: 1}");
  for (int edit = 1; edit <= 20; ++edit) Settle({ConfigMap(std::to_string(edit), true), web});
  // The current one, the one of the revision that is kept, and two unused.
  Eventually("old versions go",
             [&] { return List("ConfigMap", "lockstep.dev/versioned").size() <= 4; });
  ExpectQuiet(absl::Seconds(1));
  std::set<std::string> left;
  for (const Json& version : List("ConfigMap", "lockstep.dev/versioned")) {
    left.insert(version["data"]["a"]);
  }
  EXPECT_THAT(left, AllOf(SizeIs(4), ::testing::IsSupersetOf({"19", "20"})));
}

TEST_F(ManifestSetTest, ADeletedVersionComesBackUnderItsNameAndALostRecordRenamesNothing) {
  const auto version = [&] { return Names("Secret", "lockstep.dev/versioned"); };
  Settle({ImmutableSecret("1")});
  const std::string name = version().at(0);
  Delete("Secret", name);
  Eventually("it is back", [&] { return Exists("Secret", name); });
  Delete("Secret", "lockstep-manifestset-set");
  Eventually("the record is back", [&] { return Exists("Secret", "lockstep-manifestset-set"); });
  Poke();
  EXPECT_THAT(version(), ElementsAre(name));
}

TEST_F(ManifestSetTest, AForeignObjectIsAConflictUntilAdopted) {
  const Json theirs = Create(ConfigMap("theirs"));
  Declare({ConfigMap("ours"), MountingConfigMap(Workload("Deployment"))});
  EXPECT_THAT(AwaitSetReason("NotOwned"), HasSubstr("lockstep.dev/adopt"));
  EXPECT_FALSE(Exists("Deployment", "web"));
  DeleteSet();
  EXPECT_EQ(Get("ConfigMap", "config"), theirs);

  Settle({Annotated(ConfigMap("ours"), "adopt", "true")});
  EXPECT_EQ(Value(), "ours");
  EXPECT_EQ(UidOf(Get("ConfigMap", "config")), UidOf(theirs));

  Json rival = Named(Get("ManifestSet", "set"), "rival");
  rival["metadata"] = {{"name", "rival"}};
  Create(rival);
  EXPECT_THAT(AwaitReason("ManifestSet", "rival", "NotOwned"),
              HasSubstr("belongs to ManifestSet/set"));
}

TEST_F(ManifestSetTest, PrunesWhatLeftWhileTheGatewayWasDownAndStatusWasLost) {
  const Json kept = Annotated(Named(ConfigMap("1"), "kept"), "prune", "never");
  Settle({ConfigMap("1"), ImmutableSecret("1"), kept});
  sandbox().Stop("gateway");
  PatchObject("ManifestSet", "set", {{"status", nullptr}}, "status");
  Declare({});
  sandbox().Start("gateway");
  AwaitReady("ManifestSet", "set");
  EXPECT_FALSE(Exists("ConfigMap", "config"));
  EXPECT_THAT(Names("Secret", "lockstep.dev/versioned"), IsEmpty());
  EXPECT_THAT(DumpJson(Get("ConfigMap", "kept")["metadata"]["annotations"]),
              Not(HasSubstr("owner")));
}

TEST_F(ManifestSetTest, ObjectsOutliveItWhenAsked) {
  const auto expect_released = [&](const char* name) {
    const Json metadata = Get("ConfigMap", name).at("metadata");
    EXPECT_FALSE(metadata.contains("ownerReferences")) << name;
    EXPECT_FALSE(metadata["annotations"].contains("lockstep.dev/owner")) << name;
  };
  Settle({Named(ConfigMap("1"), "unpruned")}, "prune: false");
  Settle({}, "prune: false");
  expect_released("unpruned");
  Settle({Named(ConfigMap("1"), "retained")}, "deletionPolicy: Retain");
  DeleteSet();
  expect_released("retained");

  Settle({Named(ConfigMap("1"), "orphaned")});
  sandbox().Stop("gateway");
  Delete("ManifestSet", "set", {{"propagationPolicy", "Orphan"}});
  Eventually("the garbage collector is done",
             [&] { return Get("ManifestSet", "set")["metadata"]["finalizers"].size() == 1; });
  sandbox().Start("gateway");
  AwaitGone("ManifestSet", "set");
  expect_released("orphaned");
  EXPECT_THAT(Names("Secret"), IsEmpty());
}

TEST_F(ManifestSetTest, ObjectsThatAreOrphanedBeforeTheDeletionIsSeenAreNotTakenBack) {
  Json shared = Named(ConfigMap("1"), "shared");
  shared["metadata"]["ownerReferences"] = {{{"apiVersion", "v1"},
                                            {"kind", "ServiceAccount"},
                                            {"name", "deployer"},
                                            {"uid", UidOf(Get("ServiceAccount", "deployer"))}}};
  Settle({ConfigMap("1"), shared});
  StalledWatch stalled("manifestsets");
  sandbox().Restart("gateway", {stalled.flag()});
  Eventually("the new gateway has seen the set", [] {
    return sandbox().Metric("gateway", "lockstep_reconciles_total", "manifestset") > 0;
  });
  ExpectQuiet(absl::ZeroDuration());

  const Mark deleted;
  Delete("ManifestSet", "set", {{"propagationPolicy", "Orphan"}});
  Eventually("the gateway tries to remove its finalizer", [&] {
    return std::ranges::count(deleted.GatewayWrites(), "manifestsets", &Write::resource) > 0;
  });
  stalled.End();
  AwaitGone("ManifestSet", "set");
  EXPECT_THAT(At(Get("ConfigMap", "config"), "metadata", "ownerReferences"), IsEmpty());
  EXPECT_THAT(At(Get("ConfigMap", "shared"), "metadata", "ownerReferences"), SizeIs(1));
  sandbox().Kill("gateway");
}

TEST_F(ManifestSetTest, DeletionWaitsForConfigThatIsInUseUnlessAbandoned) {
  AddNode("a");
  Settle({ConfigMap("1"), MountingConfigMap(Workload("Deployment"))});
  ApplyObject(MountingConfigMap(Named(Workload("DaemonSet", "other"), "other")));
  Delete("ManifestSet", "set");
  EXPECT_THAT(AwaitSetReason("InUse"), AllOf(HasSubstr("DaemonSet/other"), HasSubstr("abandon")));
  EXPECT_FALSE(Exists("Deployment", "web"));
  EXPECT_TRUE(Exists("ConfigMap", "config"));
  Annotate("ManifestSet", "set", "lockstep.dev/abandon", "true");
  AwaitGone("ManifestSet", "set");
}

TEST_F(ManifestSetTest, DeletionDoesNotWaitForAnAccountThatIsGone) {
  Settle({ConfigMap("1"), ImmutableSecret("1")});
  Delete("RoleBinding", "deployer");
  Delete("ServiceAccount", "deployer");
  Poke();
  DeleteSet();
  Eventually("all is gone",
             [&] { return !Exists("ConfigMap", "config") && List("Secret").empty(); });
}

TEST_F(ManifestSetTest, ItsNamespaceCanBeDeleted) {
  AddNode("a");
  Settle({ImmutableSecret("1"), MountingSecret(Workload("Deployment"))});
  Delete("Namespace", ns());
  AwaitGone("Namespace", ns());
}

TEST_F(ManifestSetTest, AfterARestoreItsObjectsAreReparentedAndNotRemade) {
  const std::vector<Json> resources = {ImmutableSecret("1"), ConfigMap("1")};
  Settle(resources);
  const std::vector<std::string> secrets = Names("Secret");
  sandbox().Stop("gateway");
  Delete("ManifestSet", "set", {{"propagationPolicy", "Orphan"}});
  Eventually("the garbage collector is done",
             [&] { return Get("ManifestSet", "set")["metadata"]["finalizers"].size() == 1; });
  Patch("ManifestSet", "set", "metadata: {finalizers: null}");
  sandbox().Start("gateway");
  const Json restored = Settle(resources);
  EXPECT_EQ(Names("Secret"), secrets);
  EXPECT_EQ(Get("ConfigMap", "config")["metadata"]["ownerReferences"][0]["uid"], UidOf(restored));
}

TEST_F(ManifestSetTest, SecretValuesReachNoStatusEventOrLog) {
  const std::string marker = "marker-of-secret";
  HttpProxy proxy = HttpProxy::ForGateway();
  proxy.Intercept([](const ProxiedRequest& request) {
    if (request.method != "PATCH" || !absl::StrContains(request.path, "/secrets/")) return Fault();
    return Fault{.status = 500, .body = DumpJson({{"kind", "Status"}, {"message", request.body}})};
  });
  sandbox().Restart("gateway", {"--kubeconfig=" + proxy.WriteKubeconfig(), "--log-level=debug"});
  Declare(
      {ImmutableSecret(marker),
       Named(Annotated(ImmutableSecret("{{ \"" + marker + "\" + 1 }}"), "template", "true"), "t")});
  AwaitSetReason("APIServerError");
  Poke();
  const std::vector<std::string> said = {DumpJson(Get("ManifestSet", "set")["status"]),
                                         DumpJson(List("Event")), sandbox().Log("gateway"),
                                         sandbox().Log("naming"), sandbox().Metrics("gateway")};
  EXPECT_THAT(said[0], HasSubstr("RenderFailed"));
  EXPECT_THAT(said, Each(AllOf(Not(HasSubstr(marker)),
                               Not(HasSubstr(absl::Base64Escape(marker).substr(0, 16))))));
  sandbox().Kill("gateway");
}

}  // namespace
}  // namespace lockstep::e2e
