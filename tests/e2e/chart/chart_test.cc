// The chart, rendered by Helm and judged by a real API server. tests/e2e/pods runs its pods.
#include "absl/strings/match.h"
#include "tests/e2e/harness/fixture.h"
#include "tests/support/status.h"

namespace lockstep::e2e {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;

constexpr const char* kChart = "deploy/helm/lockstep";

class ChartTest : public E2eTest {
 protected:
  ChartTest() : E2eTest({"apiserver"}) {}

  Output Template(std::string_view values) {
    return RunCommand({"helm", "template", "lockstep", kChart, "-n", ns(), "-f", "-"},
                      {.input = DumpJson(Parse(values).front())});
  }

  std::vector<Json> Rendered(std::string_view kind, std::string_view values = "{}") {
    std::vector<Json> objects = Parse(Template(values).Checked());
    std::erase_if(objects, [&](const Json& object) { return StringAt(object, "kind") != kind; });
    return objects;
  }

  // As Argo CD and Flux do it: no release history, and no look at the cluster.
  void Install(std::string_view values = "{}") { Apply(Template(values).Checked()); }

  bool May(const std::string& part, const Args& request) {
    Args command = {"auth", "can-i", "--as=system:serviceaccount:" + ns() + ":lockstep-" + part};
    command.insert(command.end(), request.begin(), request.end());
    const Output answer = Kubectl(command);
    if (!answer.out.starts_with("yes") && !answer.out.starts_with("no")) answer.Checked();
    return answer.out.starts_with("yes");
  }

  // Runs the rendered Job's command as the Job's account.
  Output RunIssuer(std::string_view values = "{}") {
    const Json container =
        Rendered("Job", values).at(0)["spec"]["template"]["spec"]["containers"][0];
    Args command = AsStrings(container["command"]);
    for (const std::string& argument : AsStrings(container["args"])) command.push_back(argument);
    return RunCommand(command, {.env = {{"KUBECONFIG", KubeconfigOf(*this, "lockstep-issuer")}}});
  }

  bool Verifies(const std::string& secret, const std::string& purpose, const std::string& name) {
    const std::string ca = WriteFile(NewFolder() / "ca", SecretData("lockstep-ca")["tls.crt"]);
    return RunCommand({"openssl", "verify", "-x509_strict", "-CAfile", ca, "-purpose", purpose,
                       "-verify_hostname", name},
                      {.input = SecretData(secret)["tls.crt"]})
               .exit_code == 0;
  }
};

TEST_F(ChartTest, RendersTheSameEveryTimeAndHoldsNoKey) {
  EXPECT_EQ(Template("{}").Checked(), Template("{}").Checked());
  const std::vector<Json> secrets = Rendered("Secret");
  EXPECT_THAT(secrets, SizeIs(5));
  for (const Json& secret : secrets) EXPECT_FALSE(secret.contains("data")) << NameOf(secret);
}

TEST_F(ChartTest, VersionIsTheProgramsVersion) {
  const Json chart = Parse(ReadText(std::string(kChart) + "/Chart.yaml")).front();
  EXPECT_EQ(StringAt(chart, "appVersion") + "\n", RunCommand({"lockstep-issuer", "--version"}).out);
}

TEST_F(ChartTest, PodsPassTheRestrictedProfileAndOnlyTheGatewayHasAToken) {
  Install();
  Label("Namespace", ns(), "pod-security.kubernetes.io/enforce", "restricted");
  const auto create_pod = [&](const std::string& name, const Json& spec) {
    return Create(
        {{"apiVersion", "v1"}, {"kind", "Pod"}, {"metadata", {{"name", name}}}, {"spec", spec}});
  };
  std::vector<Json> workloads = List("Deployment");
  ASSERT_THAT(workloads, SizeIs(4));
  workloads.push_back(List("Job").at(0));

  Json unrestricted = workloads[0]["spec"]["template"]["spec"];
  unrestricted.erase("securityContext");
  unrestricted["containers"][0]["name"] = "unrestricted";
  Eventually("the profile is enforced", [&] {
    const Json pod = {{"metadata", {{"name", "p"}}}, {"spec", unrestricted}};
    return absl::StrContains(Request("POST", Path("Pod") + "?dryRun=All", DumpJson(pod)).body,
                             "violates PodSecurity");
  });
  for (const Json& workload : workloads) {
    const std::string& name = NameOf(workload);
    const Json pod = create_pod(name, At(workload, "spec", "template", "spec"));
    EXPECT_EQ(absl::StrContains(DumpJson(pod), "serviceAccountToken"),
              name == "lockstep-gateway" || name.starts_with("lockstep-issuer"))
        << name;
  }
}

TEST_F(ChartTest, OptionalPartsAreValid) {
  Install(R"(
    image: {registry: registry.example/ops, pullSecrets: [pull]}
    runAsUser: null
    naming:
      autoscaling: {enabled: true}
      digest: sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
      extraArgs: ["--log-level=debug"]
      podLabels: {team: "1"}
      podAnnotations: {note: "a: b"}
      nodeSelector: {pool: system}
      tolerations: [{operator: Exists}]
    networkPolicy:
      callers: [{namespaceSelector: {}}]
      scrapers: [{podSelector: {matchLabels: {app: prometheus}}}]
      brokerEgress: [{ports: [{port: 15672}]}]
    monitoring: {dashboard: true})");
  EXPECT_EQ(Names("HorizontalPodAutoscaler"), std::vector<std::string>{"lockstep-naming"});
  const Json naming = Rendered("Deployment", "naming: {autoscaling: {enabled: true}}").at(1);
  EXPECT_FALSE(naming["spec"].contains("replicas")) << "it would fight the autoscaler";
  EXPECT_TRUE(At(Get("Deployment", "lockstep-naming"), "spec", "template", "spec",
                 "securityContext", "runAsUser")
                  .is_null());
  EXPECT_THAT(List("PodDisruptionBudget"), SizeIs(4));
  EXPECT_THAT(List("NetworkPolicy"), SizeIs(5));
  for (const Json& service : List("Service")) EXPECT_EQ(service["spec"]["clusterIP"], "None");
  EXPECT_OK(ParseJson(StringAt(Get("ConfigMap", "lockstep-monitoring"), "data", "lockstep.json")));
  EXPECT_THAT(Rendered("PrometheusRule", "monitoring: {alerts: true}").at(0)["spec"]["groups"],
              SizeIs(1));
}

TEST_F(ChartTest, SchemaNamesAMistake) {
  EXPECT_THAT(Template("naming: {replica: 3}").err, HasSubstr("replica"));
  EXPECT_THAT(Template("tls: {mode: none}").err, HasSubstr("/tls/mode"));
  EXPECT_THAT(Template("rbac: {namespaces: [\"a,b\"]}").err, HasSubstr("/rbac/namespaces"));
}

TEST_F(ChartTest, OtherTlsModesNeedNoIssuerJob) {
  for (const std::string mode : {"cert-manager", "existing", "disabled"}) {
    const std::string values = "tls: {mode: " + mode + "}";
    EXPECT_THAT(Rendered("Job", values), IsEmpty()) << mode;
    EXPECT_THAT(Rendered("Secret", values), IsEmpty()) << mode;
    EXPECT_EQ(absl::StrContains(Template(values).out, "--insecure"), mode == "disabled") << mode;
  }
  std::vector<std::string> issued;
  for (const Json& certificate : Rendered("Certificate", "tls: {mode: cert-manager}")) {
    issued.push_back(StringAt(certificate, "spec", "secretName"));
  }
  for (const Json& deployment : Rendered("Deployment", "tls: {mode: cert-manager}")) {
    const Json& volume = At(deployment, "spec", "template", "spec", "volumes").at(0);
    EXPECT_THAT(issued, Contains(StringAt(volume, "secret", "secretName")));
  }
}

TEST_F(ChartTest, RightsEndAtTheListedNamespacesAndAccounts) {
  const Cluster managed = AddNamespace("managed");
  Install(R"(rbac:
    namespaces: [$NS-managed]
    impersonate: [{namespace: $NS-managed, serviceAccounts: [deployer]}]
    watch: [{apiGroups: [policy], resources: [poddisruptionbudgets]}])");
  const std::string here = "--namespace=" + managed.ns();
  Eventually("the roles apply", [&] { return May("gateway", {"create", "secrets", here}); });
  EXPECT_TRUE(May("gateway", {"watch", "poddisruptionbudgets.policy", here}));
  EXPECT_TRUE(May("gateway", {"impersonate", "serviceaccounts/deployer", here}));

  EXPECT_FALSE(May("gateway", {"impersonate", "serviceaccounts/default", here}));
  EXPECT_FALSE(May("gateway", {"create", "deployments.apps", here}));
  EXPECT_FALSE(May("gateway", {"get", "secrets", "--namespace=kube-system"}));
  EXPECT_FALSE(May("gateway", {"get", "secrets/lockstep-ca"}));
  EXPECT_FALSE(May("gateway", {"patch", "nodes"}));
  EXPECT_FALSE(May("amqp", {"get", "secrets", here}));
  EXPECT_FALSE(May("issuer", {"get", "secrets/other"}));
}

TEST_F(ChartTest, IssuerFillsTheSecretsOnceAndRepairsOnlyWhatIsBroken) {
  Install();
  Eventually("the issuer has run", [&] { return RunIssuer().exit_code == 0; });
  const std::string nodes = "lockstep-nodes." + ns() + ".svc";
  EXPECT_TRUE(Verifies("lockstep-nodes-tls", "sslserver", nodes));
  EXPECT_FALSE(Verifies("lockstep-nodes-tls", "sslclient", nodes));
  EXPECT_TRUE(Verifies("lockstep-gateway-tls", "sslclient", "lockstep-gateway." + ns()));
  EXPECT_FALSE(Verifies("lockstep-gateway-tls", "sslserver", "lockstep-gateway." + ns()));

  const std::vector<Json> before = List("Secret");
  Install();
  RunIssuer().Checked();
  EXPECT_EQ(List("Secret"), before);

  const StringMap authority = SecretData("lockstep-ca");
  const StringMap gateway = SecretData("lockstep-gateway-tls");
  Patch("Secret", "lockstep-nodes-tls", "stringData: {tls.crt: damaged}");
  const std::string with_client = "tls: {clients: [{name: report, services: [nodes]}]}";
  Install(with_client);
  Eventually("the issuer has run", [&] { return RunIssuer(with_client).exit_code == 0; });
  EXPECT_TRUE(Verifies("lockstep-nodes-tls", "sslserver", nodes));
  EXPECT_TRUE(
      Verifies("lockstep-client-report-tls", "sslclient", "lockstep-client-report." + ns()));
  EXPECT_EQ(SecretData("lockstep-ca"), authority);
  EXPECT_EQ(SecretData("lockstep-gateway-tls"), gateway);
}

TEST_F(ChartTest, IssuerNeverReplacesAnAuthorityThatItCannotRead) {
  Install();
  Patch("Secret", "lockstep-ca", "stringData: {tls.crt: mine}");
  Eventually("the issuer says why it stops", [&] {
    const Output run = RunIssuer();
    return run.exit_code == 1 && absl::StrContains(run.err, "not a CA certificate");
  });
  EXPECT_EQ(SecretData("lockstep-ca"), (StringMap{{"tls.crt", "mine"}}));
}

TEST_F(ChartTest, PlainManifestsBuildWithKustomize) {
  const std::string folder = NewFolder();
  RunCommand({"deploy/local/run", "image", "manifests", folder, "--set=naming.replicas=3"})
      .Checked();
  const std::string built = RunCommand({"kustomize", "build", folder}).Checked();
  EXPECT_THAT(built, HasSubstr("replicas: 3"));
  EXPECT_THAT(built, HasSubstr("kind: CustomResourceDefinition"));
  const Output tried = Kubectl(
      {"apply", "--server-side", "--dry-run=server", "--namespace=lockstep-system", "-f-"}, built);
  EXPECT_EQ(tried.exit_code, 0) << tried;
  EXPECT_THAT(tried.err, Not(HasSubstr("Warning")));
}

}  // namespace
}  // namespace lockstep::e2e
