#pragma once

#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "tests/e2e/harness/cluster.h"
#include "tests/e2e/harness/sandbox.h"
#include "tests/support/yaml.h"

namespace lockstep::e2e {

// Adds a "Validating" or "Mutating" admission policy for the namespace of `cluster`. `body` has the
// rest of its spec. The API server takes a moment to enforce it.
inline void AddPolicy(const Cluster& cluster, std::string_view type, std::string_view resource,
                      std::string_view operation, std::string_view body) {
  const bool mutating = type == "Mutating";
  Json policy = Yaml(absl::StrFormat(R"(
apiVersion: admissionregistration.k8s.io/%s
kind: %sAdmissionPolicy
metadata: {name: %s}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}
    resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], resources: [%s], operations: [%s]}])",
                                     mutating ? "v1beta1" : "v1", type, cluster.ns(), cluster.ns(),
                                     resource, operation));
  policy["spec"].merge_patch(Yaml(body));
  const auto create = [&] {
    const std::string kubeconfig = StringAt(Sandbox::Get().State(), "kubeconfig");
    RunCommand({"kubectl", "create", "--kubeconfig", kubeconfig, "-f", "-"},
               {.input = DumpJson(policy)})
        .Checked();
  };
  create();
  policy["kind"] = absl::StrCat(type, "AdmissionPolicyBinding");
  policy["spec"] = {{"policyName", cluster.ns()}};
  if (!mutating) policy["spec"]["validationActions"] = {"Deny"};
  create();
}

}  // namespace lockstep::e2e
