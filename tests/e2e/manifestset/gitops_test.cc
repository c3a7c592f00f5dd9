#include "absl/strings/match.h"
#include "lib/base/parallel.h"
#include "tests/e2e/manifestset/fixture.h"
#include "tests/support/admission.h"

namespace lockstep::e2e {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

Json Idle(std::string_view image) {
  return With(Workload("Deployment", "web", image), "spec: {replicas: 0}");
}

class GitOpsTest : public ManifestSetTest {
 protected:
  std::string Image() const {
    return Get("Deployment", "web")["spec"]["template"]["spec"]["containers"][0]["image"];
  }
  void Meddle() const { ApplyObject(Idle("theirs"), "some-operator"); }
  void MeddleAndAwaitCorrection() const {
    Meddle();
    Eventually("it is corrected", [&] { return Image() == "ours"; });
  }
};

TEST_F(GitOpsTest, DriftIsCorrectedUnprompted) {
  Settle({Idle("ours"), ConfigMap("1")});
  MeddleAndAwaitCorrection();
  Patch("ConfigMap", "config", "data: {a: null, theirs: x}");
  Eventually("the key is back", [&] { return Value() == "1"; });
  Delete("Deployment", "web");
  Eventually("it is back", [&] { return Exists("Deployment", "web"); });
  ExpectQuiet(absl::Seconds(1));
  EXPECT_EQ(StringAt(Get("ConfigMap", "config"), "data", "theirs"), "x");
  AwaitCondition("ManifestSet", "set", "Contested", "False");
}

TEST_F(GitOpsTest, AFightEndsWithTheFieldAndTheWriterNamed) {
  Settle({Idle("ours")});
  for (int round = 0; round < 3; ++round) {
    MeddleAndAwaitCorrection();
    // The tally outlives the process.
    Poke();
    Poke();
    sandbox().Restart("gateway");
  }
  Meddle();
  const Json set = AwaitCondition("ManifestSet", "set", "Contested", "True");
  EXPECT_THAT(StringAt(ConditionOf(set, "Contested"), "message"),
              AllOf(HasSubstr("some-operator"), HasSubstr("containers[name=c].image"),
                    HasSubstr("Deployment/web")));
  ExpectQuiet(absl::Seconds(1));
  EXPECT_EQ(Image(), "theirs");

  // Other fields are still corrected.
  Patch("Deployment", "web", "spec: {replicas: 1}");
  Eventually("it is scaled back",
             [&] { return IntAt(Get("Deployment", "web"), "spec", "replicas") == 0; });
  EXPECT_EQ(Image(), "theirs");

  Settle({Annotated(Idle("ours"), "ignore", "/spec/template/spec/containers/0/image")});
  AwaitCondition("ManifestSet", "set", "Contested", "False");
  EXPECT_EQ(Image(), "theirs");
  Settle({Idle("ours")});
  EXPECT_EQ(Image(), "ours");
}

TEST_F(GitOpsTest, AFightOverARemovedListItemEndsToo) {
  Settle({With(Idle("ours"), R"(spec: {template: {spec: {containers: [{name: c, image: ours,
      env: [{name: A, value: a}, {name: B, value: b}]}]}}})")});
  const auto variables = [&] {
    return Get("Deployment", "web")["spec"]["template"]["spec"]["containers"][0]["env"].size();
  };
  for (int round = 0; round < 4; ++round) {
    Eventually("both are set", [&] { return variables() == 2; });
    Kubectl({"set", "env", "deployment/web", "A-"}).Checked();
  }
  EXPECT_THAT(AwaitSetReason("Contested"), HasSubstr("env[name=A]"));
  ExpectQuiet(absl::Seconds(1));
  EXPECT_EQ(variables(), 1);
}

TEST_F(GitOpsTest, AdmissionThatEditsEachNewSecretCausesNoEndlessReplacement) {
  const Json secret =
      With(Annotated(ImmutableSecret("1"), "naming", "fixed"), "type: example.com/t");
  AddPolicy(*this, "Mutating", "secrets", "CREATE", R"(
reinvocationPolicy: Never
matchConditions: [{name: ours, expression: "object.metadata.name == 'config'"}]
mutations:
- patchType: JSONPatch
  jsonPatch: {expression: '[JSONPatch{op: "replace", path: "/data/a", value: "ZWRpdGVk"}]'})");
  Eventually("the policy is in force", [&] {
    return absl::StrContains(Request("POST", Path("Secret") + "?dryRun=All", DumpJson(secret)).body,
                             "ZWRpdGVk");
  });
  Declare({secret}, "allowReplace: true");
  EXPECT_THAT(AwaitSetReason("Contested"), HasSubstr("admission keeps changing data.a"));
  ExpectQuiet(absl::Seconds(1));
}

TEST_F(GitOpsTest, TwoHundredSetsSomeFailingForGoodAreSilentAtRest) {
  ParallelFor(200, 8, [&](size_t i) {
    Json config = Named(ConfigMap("1"), absl::StrCat("c", i));
    if (i % 10 == 0) config["typo"] = 1;
    if (i % 10 == 1) config["kind"] = "Unknown";
    Json set = Yaml(
        "{apiVersion: lockstep.dev/v1, kind: ManifestSet, spec: {serviceAccountName: deployer}}");
    set["spec"]["resources"] = Json::array({config});
    Create(Named(set, absl::StrCat("s", i)));
  });
  Eventually("all have reported", [&] {
    const std::vector<Json> sets = List("ManifestSet");
    return std::ranges::count_if(sets, IsReady) == 160 &&
           std::ranges::all_of(sets, [](const Json& set) { return set.contains("status"); });
  });
  ExpectQuiet(absl::Seconds(1));
  const std::vector<Json> before = List("ManifestSet");
  const Mark restart;
  sandbox().Restart("gateway");
  Eventually("all were looked at again", [&] {
    return sandbox().Metric("gateway", "lockstep_reconciles_total",
                            R"(controller="manifestset",result="ok")") >= 180;
  });
  EXPECT_THAT(restart.GatewayWrites(), IsEmpty());
  EXPECT_TRUE(List("ManifestSet") == before);
}

// With a broker and all of Lockstep.
class ExampleTest : public E2eTest {
 protected:
  void SetUp() override {
    E2eTest::SetUp();
    AddNodes(2, kCompute);
  }
};

TEST_F(ExampleTest, ARotationRollsTheDeploymentAndThenRetiresTheOldUser) {
  Apply(ReadText("examples/api.yaml"));
  AwaitReason("ManifestSet", "nova-api", "CredentialNotReady");
  EXPECT_FALSE(Exists("Deployment", "nova-api"));
  AddServer();
  AwaitReady("ManifestSet", "nova-api");
  const std::vector<std::string> old_pods = Names("Pod");
  ASSERT_THAT(old_pods, SizeIs(2));
  for (const std::string& pod : old_pods) Annotate("Pod", pod, kPodReconnects, "true");
  Annotate("Pod", old_pods[0], kPodStuck, "true");

  Annotate("AMQPUser", "nova-api", "lockstep.dev/rotate", "1");
  AwaitGone("Pod", old_pods[1]);
  Eventually("only the stuck pod holds the old user", [&] {
    const std::string retiring = DumpJson(Get("AMQPUser", "nova-api")["status"]["retiring"]);
    return absl::StrContains(retiring, old_pods[0]) && !absl::StrContains(retiring, old_pods[1]);
  });
  EXPECT_THAT(broker().Users(), SizeIs(2));

  Annotate("Pod", old_pods[0], kPodStuck, nullptr);
  Eventually("the old user is gone", [&] { return broker().Users().size() == 1; });
  const std::string username = StringAt(Get("AMQPUser", "nova-api"), "status", "username");
  EXPECT_NE(username, "nova-api");
  AwaitReady("ManifestSet", "nova-api");
  for (const Json& pod : ReadyPods()) {
    EXPECT_EQ(StringAt(pod, "metadata", "annotations", "lockstep.dev/holds"),
              DumpJson({{"nova-api", username}}));
  }
  EXPECT_THAT(start().Logins("refused"), IsEmpty());
}

TEST_F(ExampleTest, AllFourKindsCanBeReappliedAsFluxDoesWithoutADifference) {
  AddServer();
  const Json server = Get("AMQPServer", "rabbit");
  const std::string text = absl::StrCat(ReadText("examples/api.yaml"), "---\n",
                                        ReadText("examples/compute.yaml"), "---\n",
                                        DumpJson({{"apiVersion", server["apiVersion"]},
                                                  {"kind", "AMQPServer"},
                                                  {"metadata", {{"name", "rabbit"}}},
                                                  {"spec", server["spec"]}}));
  const auto flux = [&](const char* verb) {
    return Kubectl({verb, "--server-side", "--force-conflicts",
                    "--field-manager=kustomize-controller", "-f", "-"},
                   text);
  };
  const std::pair<const char*, const char*> ours[] = {{"AMQPServer", "rabbit"},
                                                      {"AMQPUser", "nova-api"},
                                                      {"ManifestSet", "nova-api"},
                                                      {"ConfiguredDaemonSet", "nova-compute"}};
  // From before they are reconciled until after.
  for (const auto& [kind, name] : ours) {
    flux("apply").Checked();
    const Output diff = Lockstep({"diff", "--additions", "-f", "-"}, text);
    EXPECT_EQ(diff.exit_code, 0) << diff;
    EXPECT_THAT(diff.out, IsEmpty());
    AwaitReady(kind, name);
  }
  ExpectQuiet(absl::Seconds(1));
  const Mark settled;
  for (int round = 0; round < 3; ++round) {
    flux("apply").Checked();
    EXPECT_EQ(flux("diff").exit_code, 0);
  }
  for (const auto& [kind, name] : ours) {
    EXPECT_EQ(IntAt(Get(kind, name), "metadata", "generation"), 1) << kind;
  }
  EXPECT_THAT(settled.GatewayWrites(), IsEmpty());
}

}  // namespace
}  // namespace lockstep::e2e
