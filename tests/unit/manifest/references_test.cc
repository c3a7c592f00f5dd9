#include "lib/manifest/references.h"

#include "absl/strings/str_replace.h"
#include "lib/manifest/digest.h"
#include "tests/support/yaml.h"

namespace lockstep::manifest {
namespace {

using ::testing::IsEmpty;

// SEC and MAP stand where a Secret and a ConfigMap are named. "x" elsewhere is no reference.
constexpr std::string_view kPodSpec = R"({
  imagePullSecrets: [{name: SEC}], serviceAccountName: x,
  volumes: [{name: x, secret: {secretName: SEC}}, {name: x, configMap: {name: MAP}},
    {projected: {sources: [{secret: {name: SEC}}, {configMap: {name: MAP}}]}},
    {csi: {nodePublishSecretRef: {name: SEC}}}, {rbd: {secretRef: {name: SEC}}},
    {azureFile: {secretName: SEC}}, {persistentVolumeClaim: {claimName: x}}],
  initContainers: [{envFrom: [{secretRef: {name: SEC}}, {configMapRef: {name: MAP}}]}],
  ephemeralContainers: [{envFrom: [{secretRef: {name: SEC}}]}],
  containers: [{name: x, env: [{name: x, value: x}, {valueFrom: {secretKeyRef: {name: SEC, key: x}}},
    {valueFrom: {configMapKeyRef: {name: MAP, key: x}}}]}]})";

TEST(ReferencesTest, EveryReferenceIsFoundAndRewrittenAndNothingElse) {
  for (const char* shape : {
           "{spec: POD}",
           "{kind: Deployment, spec: {template: {spec: POD}}}",
           "{kind: PodTemplate, template: {spec: POD}}",
           "{kind: CronJob, spec: {jobTemplate: {spec: {template: {spec: POD}}}}}",
           "{kind: ControllerRevision, data: {spec: {template: {spec: POD}}}}",
           "{kind: Ingress, spec: {tls: [{hosts: [x], secretName: SEC}]}}",
           "{kind: ServiceAccount, secrets: [{name: SEC}], imagePullSecrets: [{name: SEC}]}",
           "{apiVersion: lockstep.dev/v1, spec: {management: {credentialsSecretRef: {name: SEC}}}}",
           "{apiVersion: lockstep.dev/v1, spec: {valuesFrom: [{name: x, secretRef: {name: SEC}}]}}",
       }) {
    const std::string text = absl::StrReplaceAll(shape, {{"POD", kPodSpec}});
    Json object = Yaml(absl::StrReplaceAll(text, {{"SEC", "x"}, {"MAP", "x"}}));
    EXPECT_EQ(References(object).size(), absl::StrContains(text, "MAP") ? 2 : 1) << shape;
    RewriteReferences(object, {{{"Secret", "x"}, "SEC"}, {{"ConfigMap", "x"}, "MAP"}});
    EXPECT_EQ(object, Yaml(text)) << shape;
    EXPECT_EQ(References(object).back(), (Reference{"Secret", "SEC"}));
  }
}

TEST(ReferencesTest, MalformedManifestsHaveNone) {
  EXPECT_THAT(References(Yaml("{spec: {containers: 1, volumes: [3, {secret: []}], tls: x}}")),
              IsEmpty());
  EXPECT_THAT(References(Json()), IsEmpty());
}

TEST(ReferencesTest, AWorkloadHoldsWhatItsPodTemplateHolds) {
  const auto deployment = [](std::string_view holds) {
    Json workload = Yaml("{spec: {template: {spec: {containers: []}}}}");
    workload["metadata"]["annotations"]["lockstep.dev/holds"] = R"({"other": "other-1"})";
    workload["spec"]["template"]["metadata"]["annotations"]["lockstep.dev/holds"] = holds;
    return workload;
  };
  EXPECT_EQ(HeldUsers(deployment(R"({"app": "app-2"})")), (StringMap{{"app", "app-2"}}));
  EXPECT_THAT(HeldUsers(deployment("not JSON")), IsEmpty());
  EXPECT_THAT(HeldUsers(Yaml("{kind: Service, spec: {}}")), IsEmpty());
}

TEST(DigestTest, AManifestAndItsLiveObjectAgree) {
  EXPECT_EQ(ContentDigest(Yaml("{kind: Secret, data: {a: eA==, b: eA==}, stringData: {b: z}}")),
            ContentDigest(Yaml("{type: Opaque, data: {a: eA==, b: eg==}, metadata: {name: q}}")));
  EXPECT_EQ(ContentDigest(Yaml("{kind: ConfigMap, data: {}}")), ContentDigest(Json::object()));
}

TEST(DigestTest, DifferentContentDiffers) {
  std::map<std::string, std::string> seen;
  for (const char* text :
       {"{kind: Secret}", "{kind: ConfigMap}", "{kind: Secret, type: t}", "{data: {a: bc}}",
        "{data: {ab: c}}", "{data: {a: x}}", "{binaryData: {a: eA==}}", "{data: {a: ''}}",
        "{kind: Secret, stringData: {a: x}}"}) {
    const auto [entry, added] = seen.emplace(ContentDigest(Yaml(text)), text);
    EXPECT_TRUE(added) << text << " collides with " << entry->second;
  }
}

}  // namespace
}  // namespace lockstep::manifest
