#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "tests/e2e/apply_fixture/fixture.h"
#include "tests/support/admission.h"

namespace lockstep::e2e {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::StartsWith;

constexpr const char* kService =
    "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}";

Json StatefulSet(std::string_view claim_metadata) {
  return With(Workload("StatefulSet"),
              absl::StrFormat(R"(spec: {volumeClaimTemplates: [{metadata: %s,
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]})",
                              claim_metadata));
}

struct Change {
  std::string name;
  Json before;
  // A merge patch.
  std::string change;
  std::string field;
};

std::vector<Change> ImmutableChanges() {
  return {
      {"SecretData", ImmutableSecret("1"), "stringData: {a: '2'}", "data.a"},
      {"KeyDroppedFromStringData", With(ImmutableSecret("1"), "stringData: {b: x}"),
       "stringData: {b: null}", "data.b"},
      {"ConfigMapData", ConfigMap("1", true), "data: {a: '2'}", "data.a"},
      {"ImmutableRemoved", ConfigMap("1", true), "immutable: null", "immutable"},
      {"SecretType", With(ImmutableSecret("1"), "immutable: null"), "type: example.com/t", "type"},
      {"DeploymentSelector", Workload("Deployment"),
       "spec: {selector: {matchLabels: {app: b}}, template: {metadata: {labels: {app: b}}}}",
       "spec.selector"},
      {"JobTemplate", Job("job:1"), "spec: {template: {spec: {containers: [{name: c, image: b}]}}}",
       "spec.template"},
      {"VolumeClaimTemplates", StatefulSet("{name: a}"), DumpJson(StatefulSet("{name: b}")),
       "spec.volumeClaimTemplates"},
      {"ServiceMadeHeadless", Yaml(kService), "spec: {clusterIP: None}", "spec.clusterIP"},
      {"RoleRef", Yaml(R"({apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding,
           metadata: {name: r}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: a}})"),
       "roleRef: {name: b}", "roleRef.name"},
      {"StorageClassParameters", Yaml(R"({apiVersion: storage.k8s.io/v1, kind: StorageClass,
           metadata: {name: $NS}, provisioner: example.com/p, parameters: {a: x}})"),
       "parameters: {a: z}", "parameters.a"},
      {"PriorityClassValue",
       Yaml("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: $NS}, value: "
            "1}"),
       "value: 2", "value"},
      {"PodArgs", Yaml(R"({apiVersion: v1, kind: Pod, metadata: {name: p},
           spec: {containers: [{name: c, image: i, args: [a]}]}})"),
       "spec: {containers: [{name: c, image: i, args: [b]}]}", "spec.containers[name=c].args"},
  };
}

class ReplaceTest : public CliTest {
 protected:
  // The change is refused without permission, made once with it, and never again.
  void ExpectOneReplacement(const Json& before, const Json& after, const std::string& field) {
    EXPECT_OUTCOMES(Force({before}), "created");
    ExpectSettled({before}, {"--fixed-names", "--allow-replace"});
    const std::string uid = Uid(before);

    const Applied blocked = Put({after}, {"--fixed-names"});
    EXPECT_OUTCOMES(blocked, "blocked");
    EXPECT_EQ(blocked.output.exit_code, 1);
    EXPECT_THAT(blocked.message(), AllOf(HasSubstr(field), HasSubstr("--allow-replace")));
    EXPECT_OUTCOMES(Run("diff", {after}, {"--fixed-names", "--allow-replace"}), "replaced");
    EXPECT_EQ(Uid(before), uid);

    const Applied replaced = Force({after});
    EXPECT_OUTCOMES(replaced, "replaced");
    EXPECT_THAT(AsStrings(replaced.object()["fields"]), Contains(StartsWith(field)));
    EXPECT_THAT(Uid(before), AllOf(Not(uid), Not(IsEmpty())));
    ExpectSettled({after}, {"--fixed-names", "--allow-replace"});
  }

  // Returns the message.
  std::string ExpectFailureLeavesIt(const Json& after) {
    const std::string uid = Uid(after);
    const Applied failed = Force({after});
    EXPECT_OUTCOMES(failed, "failed");
    EXPECT_EQ(failed.output.exit_code, 1);
    EXPECT_EQ(Run("diff", {after}, {"--fixed-names"}).output.exit_code, 2);
    EXPECT_EQ(Uid(after), uid);
    return failed.message();
  }

  void AwaitPolicy(const Json& manifest) {
    Eventually("the policy is in force", [&] {
      return Run("diff", {manifest}, {"--fixed-names", "--allow-replace"}).outcomes == "failed";
    });
  }

  std::string Value() const { return StringAt(Get("ConfigMap", "config"), "data", "a"); }
};

class EachChangeTest : public ReplaceTest, public ::testing::WithParamInterface<size_t> {};

TEST_P(EachChangeTest, IsBlockedThenReplacedOnce) {
  const Change change = ImmutableChanges()[GetParam()];
  const Json before = Yaml(absl::StrReplaceAll(DumpJson(change.before), {{"$NS", ns()}}));
  ExpectOneReplacement(before, With(before, change.change), change.field);
}

INSTANTIATE_TEST_SUITE_P(Immutable, EachChangeTest,
                         ::testing::Range<size_t>(0, ImmutableChanges().size()),
                         [](const auto& info) { return ImmutableChanges()[info.param].name; });

TEST_F(ReplaceTest, CustomResourceWithATransitionRuleAppliedWithItsDefinition) {
  const Json definition = Yaml(absl::StrReplaceAll(R"(
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: disks.$NS.example.com}
spec:
  group: $NS.example.com
  scope: Namespaced
  names: {kind: Disk, plural: disks}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          zone: {type: string, x-kubernetes-validations: [{rule: self == oldSelf, message: nope}]})",
                                                   {{"$NS", ns()}}));
  const Json disk = With(Yaml("{kind: Disk, metadata: {name: d}, zone: a}"),
                         "apiVersion: " + ns() + ".example.com/v1");
  const Json first = Named(disk, "first");
  EXPECT_OUTCOMES(Put({first}), "failed");
  EXPECT_OUTCOMES(Run("diff", {first, definition}), "created created");
  EXPECT_OUTCOMES(Put({first, definition}), "created created");
  ExpectSettled({first, definition});
  ExpectOneReplacement(disk, With(disk, "zone: b"), "zone");
  Delete("CustomResourceDefinition", NameOf(definition));
}

TEST_F(ReplaceTest, AClaimIsOutsideAnyBlanketPermission) {
  Put({Claim("a")});
  const std::string uid = Uid(Claim("a"));
  const Applied blocked = Force({Claim("b")});
  EXPECT_OUTCOMES(blocked, "blocked");
  EXPECT_THAT(blocked.message(), AllOf(HasSubstr("spec.storageClassName"), HasSubstr("destroy")));
  EXPECT_EQ(Uid(Claim("a")), uid);
  EXPECT_OUTCOMES(Put({Annotated(Claim("b"), "replace", "allow")}), "replaced");
}

TEST_F(ReplaceTest, NeverOutranksTheFlagAndSiblingsCarryOn) {
  Force({ConfigMap("1", true)});
  EXPECT_OUTCOMES(Force({Annotated(ConfigMap("2", true), "replace", "never"),
                         MountingConfigMap(Workload("Deployment"))}),
                  "blocked created");
  EXPECT_EQ(Value(), "1");
}

TEST_F(ReplaceTest, AnInvalidSuccessorLeavesTheLiveObject) {
  Put({Workload("Deployment")});
  EXPECT_THAT(ExpectFailureLeavesIt(
                  With(Workload("Deployment"), "spec: {selector: {matchLabels: {app: other}}}")),
              AllOf(HasSubstr("stdin:1"), HasSubstr("does not match")));
  EXPECT_THAT(ExpectFailureLeavesIt(With(Workload("Deployment", "b"), "spec: {replicas: -1}")),
              HasSubstr("spec.replicas"));
}

TEST_F(ReplaceTest, AMisspeltFieldIsNamed) {
  Put({Workload("Deployment")});
  EXPECT_THAT(ExpectFailureLeavesIt(With(Workload("Deployment", "b"), "spec: {replcas: 2}")),
              HasSubstr("replcas"));
  EXPECT_THAT(Put({With(ImmutableSecret("1"), "imutable: true")}).message(), HasSubstr("imutable"));
}

TEST_F(ReplaceTest, APolicyThatDeniesTheUpdateIsNotDodged) {
  Put({ConfigMap("1")});
  AddPolicy(*this, "Validating", "configmaps", "UPDATE",
            "validations: [{expression: 'false', message: frozen}]");
  AwaitPolicy(ConfigMap("2"));
  EXPECT_THAT(ExpectFailureLeavesIt(ConfigMap("2")), HasSubstr("frozen"));
}

TEST_F(ReplaceTest, APolicyThatWouldDenyTheSuccessorIsFoundFirst) {
  Force({ConfigMap("1", true)});
  AddPolicy(*this, "Validating", "configmaps", "CREATE",
            "validations: [{expression: 'false', message: closed}]");
  AwaitPolicy(ConfigMap("2", true));
  EXPECT_THAT(ExpectFailureLeavesIt(ConfigMap("2", true)), HasSubstr("closed"));
}

TEST_F(ReplaceTest, AServiceKeepsItsNodePortButCannotTakeAnothers) {
  // Ports and addresses belong to the whole cluster, so let the server choose them.
  const Json node_port = With(Yaml(kService), "spec: {type: NodePort}");
  Put({node_port, Named(node_port, "other"), Named(node_port, "gone")});
  const auto with_port_of = [&](const char* name, const Json& address) {
    Json service = node_port;
    service["spec"]["clusterIP"] = address;
    service["spec"]["ports"][0]["nodePort"] = Get("Service", name)["spec"]["ports"][0]["nodePort"];
    return service;
  };
  const Json free_address = Get("Service", "gone")["spec"]["clusterIP"];
  Delete("Service", "gone");
  EXPECT_THAT(ExpectFailureLeavesIt(with_port_of("other", free_address)), HasSubstr("allocated"));
  const Json moved = with_port_of("web", free_address);
  EXPECT_OUTCOMES(Force({moved}), "replaced");
  EXPECT_EQ(Get("Service", "web")["spec"]["ports"][0]["nodePort"],
            moved["spec"]["ports"][0]["nodePort"]);
}

TEST_F(ReplaceTest, AFullQuotaIsNoObstacleButAnOverdrawnOneIs) {
  const auto web = [](const char* app) {
    return With(Workload("Deployment", app), "spec: {replicas: 0}");
  };
  Force({web("a")});
  const auto set_quota = [&](const std::string& limit) {
    Apply(
        "{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: "
        "{count/deployments.apps: '" +
        limit + "'}}}");
    Eventually("the quota is in force", [&] {
      const Json quota = Get("ResourceQuota", "q");
      const http::Response answer =
          Request("POST", Path("Deployment") + "?dryRun=All", DumpJson(web("a")));
      return StringAt(quota, "status", "hard", "count/deployments.apps") == limit &&
             StringAt(quota, "status", "used", "count/deployments.apps") == "1" &&
             absl::StrContains(answer.body, "limited: count/deployments.apps=" + limit);
    });
  };
  set_quota("1");
  EXPECT_OUTCOMES(Force({web("b")}), "replaced");
  set_quota("0");
  EXPECT_THAT(ExpectFailureLeavesIt(web("c")), HasSubstr("exceeded quota"));
}

TEST_F(ReplaceTest, ImmutableContentFromAnotherToolIsWantedAsAWhole) {
  Create(With(ImmutableSecret("1"), "stringData: {b: x}"));
  EXPECT_OUTCOMES(Force({With(ImmutableSecret("1"), "stringData: {b: x}")}), "unchanged");
  EXPECT_OUTCOMES(Force({ImmutableSecret("1")}), "replaced");
  EXPECT_EQ(SecretData("config"), (StringMap{{"a", "1"}}));
}

TEST_F(ReplaceTest, DeploymentsAndJobsLeaveNothingBehind) {
  AddNode("a");
  Put({Workload("Deployment", "old"), Job("job:1")});
  AwaitCondition("Job", "job", "Complete", "True");
  Eventually("both have pods", [&] { return List("Pod").size() == 2; });
  const std::vector<std::string> old_pods = Names("Pod");
  EXPECT_OUTCOMES(Force({Workload("Deployment", "new"), Job("job:2")}), "replaced replaced");
  EXPECT_THAT(List("ReplicaSet", "app=old"), IsEmpty());
  for (const std::string& pod : old_pods) EXPECT_FALSE(Exists("Pod", pod)) << pod;
}

TEST_F(ReplaceTest, AStatefulSetKeepsItsPodsAndClaims) {
  Put({StatefulSet("{name: data}")});
  Eventually("it has a pod", [&] { return Exists("Pod", "web-0"); });
  const std::string pod = UidOf(Get("Pod", "web-0"));
  const std::string claim = UidOf(Get("PersistentVolumeClaim", "data-web-0"));

  const Applied replaced = Force({StatefulSet("{name: data, labels: {tier: fast}}")});
  EXPECT_OUTCOMES(replaced, "replaced");
  EXPECT_THAT(replaced.message(), HasSubstr("existing claims are unchanged"));
  Eventually("the pod is adopted", [&] {
    return absl::StrContains(DumpJson(Get("Pod", "web-0")["metadata"]["ownerReferences"]),
                             UidOf(Get("StatefulSet", "web")));
  });
  EXPECT_EQ(UidOf(Get("Pod", "web-0")), pod);
  EXPECT_EQ(UidOf(Get("PersistentVolumeClaim", "data-web-0")), claim);
}

TEST_F(ReplaceTest, FinalizersAreWaitedOutWithProgressAndALimit) {
  Force({ConfigMap("1", true)});
  Patch("ConfigMap", "config", "metadata: {finalizers: [example.com/hold]}");
  const Applied late = Force({ConfigMap("2", true)}, {"--timeout", "100ms"});
  EXPECT_OUTCOMES(late, "failed");
  EXPECT_THAT(late.message(), AllOf(HasSubstr("example.com/hold"), HasSubstr("run again")));

  Child next({"lockstep", "apply", "-f", "-", "--fixed-names", "--kubeconfig", kubeconfig()},
             {.input = AsText({ConfigMap("2", true)})});
  Eventually("it says what it waits for",
             [&] { return absl::StrContains(next.Peek().err, "example.com/hold"); });
  Patch("ConfigMap", "config", "metadata: {finalizers: null}");
  EXPECT_EQ(next.Wait().exit_code, 0);
  EXPECT_EQ(Value(), "2");
}

TEST_F(ReplaceTest, TheOldObjectIsPutBackIfTheCreateFails) {
  Force({ConfigMap("1", true)});
  OnCreation({.status = 403});
  const Applied failed = Force({ConfigMap("2", true)}, ViaProxy());
  EXPECT_OUTCOMES(failed, "failed");
  EXPECT_THAT(failed.message(), HasSubstr("put back"));
  EXPECT_EQ(Value(), "1");
  ExpectSettled({ConfigMap("1", true)}, {"--fixed-names"});
}

TEST_F(ReplaceTest, ALostReplyIsNotTakenForAFailure) {
  Force({ConfigMap("1", true)});
  const auto dropped = std::make_shared<std::atomic<int>>(0);
  proxy().Intercept([dropped](const ProxiedRequest& request) {
    return Fault{.drop_reply = IsCreation(request) && (*dropped)++ == 0};
  });
  EXPECT_OUTCOMES(Force({ConfigMap("2", true)}, ViaProxy()), "replaced");
  EXPECT_EQ(Value(), "2");
}

TEST_F(ReplaceTest, AnObjectThatTookTheNameMeanwhileIsNotDeleted) {
  Force({ConfigMap("1", true)});
  proxy().Intercept([this](const ProxiedRequest& request) {
    if (request.method == "DELETE" && !absl::StrContains(request.body, "dryRun") &&
        Value() == "1") {
      Delete("ConfigMap", "config");
      Create(Annotated(ConfigMap("theirs", true), "replace", "never"));
    }
    return Fault();
  });
  EXPECT_OUTCOMES(Force({ConfigMap("2", true)}, ViaProxy()), "blocked");
  EXPECT_EQ(Value(), "theirs");
}

TEST_F(ReplaceTest, FixedNamesWarnWhileAPodRefersToTheOldObject) {
  AddNode("a");
  Force({ImmutableSecret("1"), MountingSecret(Workload("Deployment"))});
  Eventually("a pod runs", [&] { return ReadyPods().size() == 1; });
  const Json pod = ReadyPods()[0];
  Eventually("the clock has moved on", [&] {
    return StringAt(Create(With(ConfigMap(""), "metadata: {name: null, generateName: t}")),
                    "metadata",
                    "creationTimestamp") > StringAt(pod, "metadata", "creationTimestamp");
  });
  EXPECT_THAT(Force({ImmutableSecret("2")}).output.err, HasSubstr(NameOf(pod)));
  EXPECT_THAT(Force({ImmutableSecret("2")}).output.err, HasSubstr(NameOf(pod)));
  Delete("Pod", NameOf(pod));
  AwaitGone("Pod", NameOf(pod));
  EXPECT_THAT(Force({ImmutableSecret("2")}).output.err, IsEmpty());
}

}  // namespace
}  // namespace lockstep::e2e
