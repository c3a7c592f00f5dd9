// `diff` refuses the new objects that `apply` would be refused.
#include "absl/strings/match.h"
#include "tests/e2e/apply_fixture/fixture.h"

namespace lockstep::e2e {
namespace {

using ::testing::HasSubstr;

class PreviewTest : public CliTest {
 protected:
  void ExpectRefused(const Manifests& manifests, std::string_view cause) {
    const Applied diff = Run("diff", manifests);
    EXPECT_EQ(diff.output.exit_code, 2) << diff.output;
    EXPECT_THAT(diff.message(manifests.size() - 1), HasSubstr(cause));
  }

  const Json pod_ = Yaml(
      "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, image: "
      "i}]}}");
};

TEST_F(PreviewTest, PodSecurityCounts) {
  Label("Namespace", ns(), "pod-security.kubernetes.io/enforce", "restricted");
  Eventually("the label is in force", [&] {
    return Request("POST", Path("Pod") + "?dryRun=All", DumpJson(pod_)).status == 403;
  });
  ExpectRefused({ConfigMap("1"), pod_}, "PodSecurity");
}

TEST_F(PreviewTest, AQuotaCountsTheNewObjectsTogetherUnlessTheInputRaisesIt) {
  const auto quota = [](std::string_view secrets) {
    return Yaml(absl::StrCat("{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, ",
                             "spec: {hard: {services: '0', secrets: '", secrets, "'}}}"));
  };
  const Json service =
      Yaml("{apiVersion: v1, kind: Service, metadata: {name: s}, spec: {ports: [{port: 80}]}}");
  Put({quota("1")});
  Eventually("the quota is in force", [&] {
    return absl::StrContains(
        Request("POST", Path("Service") + "?dryRun=All", DumpJson(service)).body, "exceeded quota");
  });
  ExpectRefused({service}, "exceeded quota");
  const Json second = Named(ImmutableSecret("1"), "second");
  EXPECT_OUTCOMES(Run("diff", {second}), "created");
  ExpectRefused({ImmutableSecret("1"), second}, "quota q");
  EXPECT_OUTCOMES(Run("diff", {quota("2"), ImmutableSecret("1"), second}),
                  "updated created created");
}

TEST_F(PreviewTest, ANamespaceOrAccountMustBeLiveOrInTheInput) {
  const Json elsewhere = With(ConfigMap("1"), "metadata: {namespace: absent}");
  ExpectRefused({elsewhere}, "absent");
  const Applied together =
      Run("diff", {elsewhere, Yaml("{apiVersion: v1, kind: Namespace, metadata: {name: absent}}")});
  EXPECT_OUTCOMES(together, "created created");
  EXPECT_THAT(together.message(), HasSubstr("until Namespace/absent is applied"));

  const Json pod = With(pod_, "spec: {serviceAccountName: app}");
  ExpectRefused({pod}, "app");
  EXPECT_OUTCOMES(
      Run("diff", {pod, Yaml("{apiVersion: v1, kind: ServiceAccount, metadata: {name: app}}")}),
      "created created");
}

}  // namespace
}  // namespace lockstep::e2e
