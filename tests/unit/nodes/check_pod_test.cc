#include "services/nodes/check_pod.h"

#include <gmock/gmock.h>

#include "absl/strings/str_cat.h"
#include "tests/support/yaml.h"

namespace lockstep::nodes {
namespace {

using ::testing::HasSubstr;

std::string PodWith(std::string_view spec) { return DumpJson({{"spec", Yaml(spec)}}); }

std::string Asking(std::string_view requests) {
  return absl::StrCat("containers: [{resources: {requests: ", requests, "}}]");
}

// The namespace has the Secret "tls" with the key "crt", and the node has 4 CPUs and 8 GiB.
v1::CheckPodRequest RequestFor(std::string_view spec) {
  v1::CheckPodRequest request;
  request.set_pod(PodWith(spec));
  v1::Dependency& secret = *request.add_dependencies();
  secret.set_kind("Secret");
  secret.set_name("tls");
  secret.add_keys("crt");
  request.mutable_allocatable()->insert({{"cpu", "4"}, {"memory", "8Gi"}});
  return request;
}

std::string ReasonFor(const v1::CheckPodRequest& request) {
  return CheckPod(request).value().obstacle().reason();
}

TEST(CheckPod, FindsWhatTheKubeletWouldWaitFor) {
  const std::pair<const char*, const char*> cases[] = {
      {"volumes: [{secret: {secretName: tls, items: [{key: crt}]}}]", ""},
      {"volumes: [{secret: {secretName: absent, optional: true}}]", ""},
      {"imagePullSecrets: [{name: absent}]", ""},
      {"volumes: [{secret: {secretName: absent}}]", "SecretNotFound"},
      {"volumes: [{configMap: {name: tls}}]", "ConfigMapNotFound"},
      {"volumes: [{projected: {sources: [{secret: {name: tls, items: [{key: k}]}}]}}]",
       "KeyNotFound"},
      {"volumes: [{persistentVolumeClaim: {claimName: data}}]", "ClaimMissing"},
      {"initContainers: [{envFrom: [{configMapRef: {name: absent}}]}]", "ConfigMapNotFound"},
      {"containers: [{env: [{valueFrom: {secretKeyRef: {name: tls, key: k}}}]}]", "KeyNotFound"}};
  for (const auto& [spec, reason] : cases) EXPECT_EQ(ReasonFor(RequestFor(spec)), reason) << spec;
}

TEST(CheckPod, AddsUpRequestsAsTheSchedulerDoes) {
  const std::string two = "resources: {requests: {cpu: 2}}";
  const std::string three = "resources: {requests: {cpu: 3000m}}";
  const std::pair<std::string, bool> cases[] = {
      {absl::StrCat("containers: [{", two, "}, {", two, "}]"), true},
      {absl::StrCat("containers: [{", two, "}, {", three, "}]"), false},
      {absl::StrCat("{initContainers: [{", three, "}], containers: [{", two, "}]}"), true},
      {absl::StrCat("{initContainers: [{restartPolicy: Always, ", three, "}], containers: [{", two,
                    "}]}"),
       false},
      {absl::StrCat("{overhead: {cpu: 2}, containers: [{", three, "}]}"), false},
      {"containers: [{resources: {limits: {memory: 9Gi}}}]", false},
      {"containers: [{resources: {limits: {memory: 9Gi}, requests: {memory: 8Gi}}}]", true},
      {Asking("{example.com/gpu: 1}"), false}};
  for (const auto& [spec, fits] : cases) {
    EXPECT_EQ(ReasonFor(RequestFor(spec)), fits ? "" : "NodeTooSmall") << spec;
  }
}

TEST(CheckPod, CountsWhatAdmissionAdds) {
  v1::CheckPodRequest request = RequestFor("containers: [{}]");
  request.set_admitted_pod(PodWith(Asking("{memory: 16Gi}")));
  EXPECT_THAT(CheckPod(request).value().obstacle().message(),
              HasSubstr("16Gi of memory, and the whole node has 8Gi"));
}

TEST(CheckPod, AQuotaHasTheOldPodsShareAndOnlyItsOwnScopes) {
  const auto reason = [](std::string_view cpu, std::string_view quota_spec, int turns_ahead = 0) {
    v1::CheckPodRequest request = RequestFor(Asking(absl::StrCat("{cpu: ", cpu, "}")));
    request.set_old_pod(PodWith(Asking("{cpu: 100m}")));
    Json quota =
        Yaml("status: {hard: {requests.cpu: 400m, pods: 3}, used: {requests.cpu: 300m, pods: 3}}");
    quota["spec"] = Yaml(quota_spec);
    request.set_turns_ahead(turns_ahead);
    request.add_quotas(DumpJson(quota));
    return ReasonFor(request);
  };
  EXPECT_EQ(reason("200m", "{}"), "");
  EXPECT_EQ(reason("200m", "{}", 1), "QuotaExceeded");
  EXPECT_EQ(reason("100m", "{}", 2), "");
  EXPECT_EQ(reason("201m", "{}"), "QuotaExceeded");
  EXPECT_EQ(reason("1", "scopes: [NotTerminating, NotBestEffort]"), "QuotaExceeded");
  EXPECT_EQ(reason("1", "scopes: [Terminating]"), "");
  EXPECT_EQ(reason("1",
                   "scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, "
                   "values: [high]}]}"),
            "");
}

}  // namespace
}  // namespace lockstep::nodes
