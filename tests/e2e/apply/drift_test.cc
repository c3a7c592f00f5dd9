#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "tests/e2e/apply_fixture/fixture.h"
#include "tests/support/admission.h"

namespace lockstep::e2e {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::MatchesRegex;
using ::testing::Not;

class DriftTest : public CliTest {
 protected:
  // Everything here is changed by the server in some way.
  static Manifests Defaulted() {
    return {
        Yaml(R"({apiVersion: v1, kind: Service, metadata: {name: web},
                 spec: {type: NodePort, ports: [{name: a, port: 53}, {name: b, port: 53, protocol: UDP}]}})"),
        Claim("a"),
        With(ImmutableSecret("1"), "{immutable: null, data: {b: \"eA\\n==\"}}"),
        With(Workload("Deployment"),
             R"(spec: {strategy: {}, template: {spec: {containers: [{name: c,
            image: web, args: [], ports: [{containerPort: 80}], env: [{name: E, value: ""},
              {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}],
            resources: {limits: {cpu: 0.5, memory: 1024Mi}}}]}}})"),
        Job("job:1"),
    };
  }

  void SetImage(const std::string& image, std::string_view manager) {
    ApplyObject(Workload("Deployment", "web", image), manager);
  }

  std::string Image() const {
    return Get("Deployment", "web")["spec"]["template"]["spec"]["containers"][0]["image"];
  }
};

TEST_F(DriftTest, DefaultsAllocationsAndQuantitiesAreNoDifference) {
  EXPECT_OUTCOMES(Put(Defaulted()), "created created created created created");
  ExpectSettled(Defaulted(), {"--allow-replace"});
}

TEST_F(DriftTest, NorAreTheyOnObjectsThatOtherToolsApplied) {
  for (const char* mode : {"--server-side=false", "--server-side=true"}) {
    const Cluster other = AddNamespace(absl::EndsWith(mode, "true") ? "server" : "client");
    Kubectl({"apply", mode, "-n", other.ns(), "-f", "-"}, AsText(Defaulted())).Checked();
    const Output diff = Lockstep({"diff", "-f", "-", "-n", other.ns()}, AsText(Defaulted()));
    EXPECT_EQ(diff.exit_code, 0) << mode << diff;
    EXPECT_THAT(diff.out, IsEmpty());
    EXPECT_EQ(Put(Defaulted(), {"-n", other.ns()}).report["changed"], false);
  }
  EXPECT_THAT(start().WritesByAgent("lockstep-cli"), IsEmpty());
}

TEST_F(DriftTest, AdmissionEditsAreNoDriftButARealChangeStillIs) {
  AddPolicy(*this, "Mutating", "deployments", "CREATE", R"(
reinvocationPolicy: Never
mutations:
- patchType: JSONPatch
  jsonPatch:
    expression: >
      [JSONPatch{op: "replace", path: "/spec/template/spec/containers/0/image", value: "mirror/web"},
       JSONPatch{op: "add", path: "/spec/template/spec/containers/-",
                 value: {"name": "sidecar", "image": "proxy"}}])");
  const Json web = Workload("Deployment");
  Eventually("the policy is in force", [&] {
    return absl::StrContains(
        Request("POST", Path("Deployment") + "?dryRun=All", DumpJson(web)).body, "sidecar");
  });
  Put({web});
  ASSERT_EQ(Image(), "mirror/web");
  ExpectSettled({web});
  EXPECT_OUTCOMES(Put({Workload("Deployment", "web", "web:2")}), "updated");
}

TEST_F(DriftTest, DiffNamesTheFieldTheValuesTheWriterAndTheTime) {
  const Json web = Workload("Deployment");
  ApplyObject(web, "kustomize-controller");
  SetImage("web:9", "some-operator");

  const Applied diff = Run("diff", {web});
  EXPECT_EQ(diff.output.exit_code, 1);
  Json difference = diff.object()["differences"].at(0);
  EXPECT_THAT(StringAt(difference, "writeTime"), MatchesRegex("20.*T.*Z"));
  difference.erase("writeTime");
  EXPECT_EQ(difference, Yaml(R"({path: "spec.template.spec.containers[name=c].image",
      pointer: /spec/template/spec/containers/0/image, wanted: "web:1", live: "web:9",
      writer: some-operator, immutable: false})"));
  EXPECT_THAT(Lockstep({"diff", "-f", "-"}, AsText({web})).out,
              AllOf(HasSubstr(R"(wanted: "web:1")"), HasSubstr("written by some-operator at 20"),
                    HasSubstr("--force-conflicts"), Not(HasSubstr("\033"))));

  EXPECT_OUTCOMES(Put({web}), "blocked");
  EXPECT_EQ(Image(), "web:9");
  EXPECT_OUTCOMES(Put({web}, {"--force-conflicts"}), "updated");
  EXPECT_EQ(Image(), "web:1");
}

TEST_F(DriftTest, KustomizeOutputFindsAFieldThatAnotherManagerAdded) {
  const std::filesystem::path folder = NewFolder();
  WriteFile(folder / "web.json", DumpJson(Workload("Deployment")));
  WriteFile(folder / "kustomization.yaml", "resources: [web.json]");
  const std::string built = RunCommand({"kustomize", "build", folder}).Checked();
  Kubectl({"apply", "--server-side", "--field-manager=kustomize-controller", "-f", "-"}, built)
      .Checked();
  Patch("Deployment", "web", "spec: {minReadySeconds: 7}");

  const Applied diff(Lockstep({"diff", "-f", "-", "--additions", "-o", "json"}, built));
  EXPECT_EQ(diff.output.exit_code, 0);
  ASSERT_EQ(diff.object()["additions"].size(), 1) << diff.output;
  EXPECT_EQ(diff.object()["additions"][0]["path"], "spec.minReadySeconds");
}

TEST_F(DriftTest, RemovedFieldsAreNoticedOnEitherSide) {
  const Json both = With(ConfigMap("1"), "data: {b: x}");
  Put({both});
  Patch("ConfigMap", "config", "data: {b: null}");
  EXPECT_THAT(AsStrings(Put({both}).object()["fields"]), ElementsAre("data.b"));
  EXPECT_THAT(AsStrings(Put({ConfigMap("1")}).object()["fields"]), ElementsAre("data.b"));
  EXPECT_EQ(Get("ConfigMap", "config")["data"], Yaml("a: '1'"));
}

TEST_F(DriftTest, IgnoredFieldsKeepTheirLiveValuesThroughUpdatesAndReplacements) {
  const auto web = [](std::string_view app, std::string_view image) {
    return Annotated(With(Workload("Deployment", app, image), "spec: {replicas: 2}"), "ignore",
                     "/spec/replicas, /metadata/labels/absent");
  };
  const auto replicas = [&] { return IntAt(Get("Deployment", "web"), "spec", "replicas"); };
  Put({web("a", "web:1")});
  EXPECT_EQ(replicas(), 2);
  Kubectl({"scale", "deployment/web", "--replicas=3"}).Checked();
  ExpectSettled({web("a", "web:1")});
  EXPECT_OUTCOMES(Put({web("a", "web:2")}), "updated");
  EXPECT_OUTCOMES(Force({web("b", "web:2")}), "replaced");
  EXPECT_EQ(replicas(), 3);
  EXPECT_THAT(Put({Annotated(ConfigMap("1"), "ignore", "data.a")}).message(),
              HasSubstr("JSON pointers"));
}

TEST_F(DriftTest, SecretValuesAppearNowhere) {
  const std::string marker = "marker-of-secret";
  const auto set_holding = [](const Json& secret) {
    Json set = Yaml(R"({apiVersion: lockstep.dev/v1, kind: ManifestSet, metadata: {name: s},
                        spec: {serviceAccountName: a}})");
    set["spec"]["resources"] = Json::array({secret});
    return set;
  };
  Kubectl({"apply", "-f", "-"},
          AsText({ImmutableSecret(marker), set_holding(ImmutableSecret(marker))}))
      .Checked();
  const Json changed = ImmutableSecret(marker + "2");
  std::string printed;
  const auto run_all = [&](const Manifests& manifests, const Args& flags) {
    for (Args command : std::vector<Args>{{"diff", "--additions"},
                                          {"diff", "--fixed-names", "-o", "json"},
                                          {"apply", "--fixed-names"}}) {
      command.insert(command.end(), {"-f", "-"});
      command.insert(command.end(), flags.begin(), flags.end());
      const Output output = Lockstep(command, AsText(manifests));
      printed += output.out + output.err;
    }
  };
  run_all({changed, set_holding(changed)}, {});
  run_all({With(changed, "type: kubernetes.io/dockerconfigjson"),
           With(set_holding(changed), "spec: {resources: []}")},
          {});
  proxy().Intercept([](const ProxiedRequest& request) {
    const Json echo = {{"kind", "Status"}, {"reason", "Invalid"}, {"message", request.body}};
    return Fault{.status = request.method == "GET" ? 0 : 422, .body = DumpJson(echo)};
  });
  run_all({changed}, ViaProxy());
  EXPECT_THAT(printed, AllOf(HasSubstr("data.a"), HasSubstr("(hidden)"), HasSubstr("422"),
                             Not(HasSubstr(marker)),
                             Not(HasSubstr(absl::Base64Escape(marker).substr(0, 16)))));
}

}  // namespace
}  // namespace lockstep::e2e
