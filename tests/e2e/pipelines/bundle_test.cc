// Whole bundles: applied to a cluster that has none of it, upgraded, taken over and deleted.
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "tests/e2e/apply_fixture/fixture.h"

namespace lockstep::e2e {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

// In no useful order, and as `helm template` leaves things.
constexpr const char* kBundle = R"(---
# Source: chart/templates/disabled.yaml
---
apiVersion: APP.example.com/v1
kind: Widget
metadata: {name: first, namespace: APP, annotations: null, labels: }
spec: {size: 1}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: APP}
spec: {policyName: APP, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: APP}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [APP.example.com], apiVersions: [v1], resources: [widgets], operations: [CREATE]}]}
  validations: [{expression: object.spec.size > 0}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: operator, namespace: APP, creationTimestamp: null}
spec:
  selector: {matchLabels: {app: operator}}
  strategy: {}
  template:
    metadata: {creationTimestamp: null, annotations: null, labels: {app: operator}}
    spec:
      serviceAccountName: operator
      tolerations: []
      nodeSelector:
      containers: [{name: c, image: "operator:1", resources: null, env: null, args: []}]
status: {}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: operator, namespace: APP}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: APP}
subjects: [{kind: ServiceAccount, name: operator}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: APP, namespace: APP}
aggregationRule: {clusterRoleSelectors: [{matchLabels: {part-of: APP}}]}
rules: []
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: operator, namespace: APP}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: APP}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: APP}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.APP.example.com, creationTimestamp: null}
spec:
  group: APP.example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - {name: v1, served: true, storage: true,
     schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: {type: integer}}}}}}}
status: {acceptedNames: {kind: "", plural: ""}, conditions: [], storedVersions: []}
---
)";

class BundleTest : public CliTest {
 protected:
  void TearDown() override {
    Delete("CustomResourceDefinition", "widgets." + app_.ns() + ".example.com");
    Delete("Namespace", app_.ns());
    CliTest::TearDown();
  }

  Applied RunText(const std::string& verb, const std::string& text, Args flags = {}) {
    flags.insert(flags.begin(), {verb, "-f", "-", "-o", "json", "--set", "app"});
    return Applied(Lockstep(flags, text));
  }
  Applied DeleteSet(Args flags = {}) {
    flags.insert(flags.begin(), {"delete", "--set", "app", "-o", "json"});
    return Applied(Lockstep(flags));
  }
  std::string WidgetPath() const {
    return absl::StrCat("/apis/", app_.ns(), ".example.com/v1/namespaces/", app_.ns(),
                        "/widgets/first");
  }

  const Cluster app_{ns() + "-app"};
  const std::string bundle_ = absl::StrReplaceAll(kBundle, {{"APP", app_.ns()}});
};

TEST_F(BundleTest, IsPreviewedAppliedUpgradedAndDeletedInOneRunEach) {
  const std::string all_created =
      "created created created created created created created created created";
  EXPECT_OUTCOMES(RunText("diff", bundle_), all_created);
  EXPECT_OUTCOMES(RunText("apply", bundle_), all_created);
  // As the controller that aggregates roles does.
  Json role = Yaml(R"({apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole,
                       rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]})");
  ApplyObject(Named(role, app_.ns()), "clusterrole-aggregation-controller");
  const Applied again = RunText("apply", bundle_);
  EXPECT_EQ(again.output.exit_code, 0) << again.output;
  EXPECT_EQ(again.report["changed"], false);

  // The new field of the resource comes with its definition.
  const std::string next =
      absl::StrReplaceAll(bundle_, {{"{size: 1}", "{size: 1, colour: red}"},
                                    {"{size: {type", "{colour: {type: string}, size: {type"}});
  EXPECT_EQ(RunText("diff", next).output.exit_code, 1);
  EXPECT_EQ(RunText("apply", next).output.exit_code, 0);
  EXPECT_THAT(Request("GET", WidgetPath()).body, HasSubstr("red"));

  const std::string outcomes = "pruned pruned pruned pruned pruned pruned pruned released released";
  EXPECT_OUTCOMES(DeleteSet({"--dry-run"}), outcomes);
  const Applied deleted = DeleteSet();
  EXPECT_OUTCOMES(deleted, outcomes);
  EXPECT_THAT(deleted.message(8), HasSubstr("lockstep.dev/prune"));
  EXPECT_THAT(app_.Names("Deployment"), IsEmpty());
  EXPECT_TRUE(Exists("Namespace", app_.ns()));
  EXPECT_THAT(Names("Secret"), IsEmpty());
  EXPECT_THAT(DeleteSet().output.err, HasSubstr("no such set"));
}

TEST_F(BundleTest, AnOperatorOutlivesTheResourcesThatWaitForIt) {
  RunText("apply", bundle_).output.Checked();
  const auto set_finalizers = [&](const char* list) {
    Request("PATCH", WidgetPath(), absl::StrCat(R"({"metadata": {"finalizers": )", list, "}}"),
            "application/merge-patch+json");
  };
  set_finalizers(R"(["example.com/operator"])");
  for (int runs = 0; runs < 2; ++runs) {
    const Applied held = DeleteSet({"--timeout", "100ms"});
    EXPECT_EQ(held.output.exit_code, 1);
    EXPECT_THAT(held.output.out, HasSubstr("example.com/operator"));
    EXPECT_THAT(app_.Names("Deployment"), ElementsAre("operator"));
  }
  set_finalizers("null");
  EXPECT_EQ(DeleteSet().output.exit_code, 0);
}

using DeleteTest = CliTest;

TEST_F(DeleteTest, ConfigInUseStaysWithTheSetUntilItIsFree) {
  Put({ConfigMap("1")}, {"--set", "shop"});
  ApplyObject(MountingConfigMap(Workload("DaemonSet")));
  for (const Output& held : {Lockstep({"delete", "--set", "shop", "--dry-run"}),
                             Lockstep({"delete", "--set", "shop"})}) {
    EXPECT_EQ(held.exit_code, 1);
    EXPECT_THAT(held.err, HasSubstr("used by DaemonSet/web"));
  }
  EXPECT_OUTCOMES(Run("delete", {ConfigMap("1"), Workload("DaemonSet")}, {"--dry-run"}),
                  "pruned pruned");
  Delete("DaemonSet", "web");
  EXPECT_EQ(Lockstep({"delete", "--set", "shop"}).Checked(),
            "ConfigMap " + ns() + "/config pruned\n");
}

TEST_F(DeleteTest, AManifestOfARetiredVersionStillNamesItsObject) {
  Put({Workload("Deployment")});
  EXPECT_OUTCOMES(Run("delete", {With(Workload("Deployment"), "apiVersion: apps/v1beta2")}),
                  "pruned");
  EXPECT_FALSE(Exists("Deployment", "web"));
}

TEST_F(DeleteTest, ASetsOwnPolicyDoesNotHoldUpTheRest) {
  const Manifests guard = Parse(R"(
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: $NS}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [serviceaccounts], operations: [DELETE]}]
  validations: [{expression: "false"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: $NS}
spec: {policyName: $NS, validationActions: [Deny]}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: guarded}})");
  Put(guard, {"--set", "shop"});
  Eventually("the policy is in force", [&] {
    return Request("DELETE", Path("ServiceAccount", "guarded") + "?dryRun=All").status == 422;
  });
  Lockstep({"delete", "--set", "shop"}).Checked();
  EXPECT_FALSE(Exists("ServiceAccount", "guarded"));
}

TEST_F(DeleteTest, NamedObjectsGoWithTheirVersionsUnlessTheyAreMarked) {
  const Json kept = Annotated(ConfigMap("1"), "prune", "never");
  Put({ImmutableSecret("1")});
  Put({ImmutableSecret("2"), Claim("a"), kept});
  EXPECT_OUTCOMES(Run("delete", {ImmutableSecret("3"), Claim("a"), ConfigMap("1")}),
                  "pruned blocked pruned pruned");
  EXPECT_THAT(Names("Secret"), IsEmpty());
  EXPECT_THAT(Names("PersistentVolumeClaim"), IsEmpty());
  EXPECT_EQ(Lockstep({"delete"}).exit_code, 2);
}

// The parameter says how Helm writes: version 3 always applies on the client.
class HelmTest : public CliTest, public ::testing::WithParamInterface<const char*> {};

TEST_P(HelmTest, ATakeoverRestartsNothingAndLeavesNoFieldWithHelm) {
  AddNode("a");
  const std::filesystem::path chart = NewFolder();
  const Json web = MountingSecret(With(Workload("Deployment"), "spec: {minReadySeconds: 1}"));
  WriteFile(chart / "Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
  WriteFile(chart / "templates/all.yaml", DumpJson(ImmutableSecret("1")) + "\n---\n" +
                                              absl::StrReplaceAll(DumpJson(web), {{"}}", "} }"}}));
  const auto helm = [&](Args args) {
    args.insert(args.begin(), {"helm", "--kubeconfig", kubeconfig()});
    return RunCommand(args).Checked();
  };
  helm({"install", "shop", chart, GetParam()});
  Eventually("a pod runs", [&] { return ReadyPods().size() == 1; });
  const std::vector<std::string> pods = Names("Pod");

  // As in docs/pipelines.md.
  const std::string manifest = helm({"get", "manifest", "shop"});
  const auto apply = [&](Args flags) {
    flags.insert(flags.begin(), {"apply", "-f", "-", "-o", "json"});
    return Applied(Lockstep(flags, manifest));
  };
  EXPECT_OUTCOMES(apply({}), "unchanged unchanged");
  EXPECT_OUTCOMES(apply({"--set", "shop", "--take-over-from", "helm"}), "updated updated");
  EXPECT_OUTCOMES(apply({"--set", "shop", "--take-over-from", "helm"}), "unchanged unchanged");
  Kubectl({"delete", "secrets", "-l", "owner=helm,name=shop"}).Checked();
  EXPECT_THAT(DumpJson(Get("Deployment", "web")["metadata"]),
              AllOf(Not(HasSubstr("helm")), Not(HasSubstr("Helm"))));

  const Json next = With(web, "spec: {minReadySeconds: null, revisionHistoryLimit: 3}");
  EXPECT_OUTCOMES(Put({ImmutableSecret("1"), next}, {"--set", "shop", "--wait"}),
                  "unchanged updated");
  EXPECT_FALSE(Get("Deployment", "web")["spec"].contains("minReadySeconds"));
  EXPECT_EQ(Names("Pod"), pods);
  EXPECT_EQ(List("ReplicaSet").size(), 1);
}

INSTANTIATE_TEST_SUITE_P(Apply, HelmTest,
                         ::testing::Values("--server-side=false", "--server-side=true"));

using FluxTest = CliTest;

TEST_F(FluxTest, ATakeoverRemovesTheLabelsByWhichFluxPrunes) {
  const Json web = Workload("Deployment");
  ApplyObject(With(web, "metadata: {labels: {kustomize.toolkit.fluxcd.io/name: shop}}"),
              "kustomize-controller");
  const Json before = Get("Deployment", "web")["spec"];
  const Args flags = {"--take-over-from", "kustomize-controller"};
  EXPECT_OUTCOMES(Run("diff", {web}, flags), "updated");
  EXPECT_OUTCOMES(Put({web}, flags), "updated");
  EXPECT_THAT(DumpJson(Get("Deployment", "web")["metadata"]), Not(HasSubstr("kustomize")));
  EXPECT_EQ(Get("Deployment", "web")["spec"], before);
  EXPECT_OUTCOMES(Put({Workload("Deployment", "web", "web:2")}), "updated");
}

}  // namespace
}  // namespace lockstep::e2e
