// The gateway under the narrowest rights that the chart can give it.
#include "tests/e2e/deploy/fleet.h"

namespace lockstep::e2e {
namespace {

using ::testing::IsEmpty;

using RightsTest = FleetTest;

TEST_F(RightsTest, GatewayWorksWithRightsInOneNamespaceAndIgnoresTheOthers) {
  const Cluster home = AddNamespace("home");
  const Cluster other = AddNamespace("other");
  const Json values = Parse(R"(rbac:
    namespaces: [$NS]
    impersonate: [{namespace: $NS, serviceAccounts: [deployer]}])")
                          .front();
  home.Apply(RunCommand({"helm", "template", "lockstep", "deploy/helm/lockstep", "-n", home.ns(),
                         "--show-only=templates/rbac.yaml", "--values=-"},
                        {.input = DumpJson(values)})
                 .Checked());
  home.Apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: lockstep-gateway}}");
  sandbox().Restart(
      "gateway", {"--kubeconfig=" + KubeconfigOf(home, "lockstep-gateway"), "--namespaces=" + ns(),
                  "--leader-elect=true", "--lease-namespace=" + home.ns()});

  other.Apply(ReadText("examples/compute.yaml"));
  StartFleet();
  ChangeConfig();
  AwaitRollout();

  DeclareDeployer(*this, "edit");
  Apply(R"(
apiVersion: lockstep.dev/v1
kind: ManifestSet
metadata: {name: settings}
spec:
  serviceAccountName: deployer
  resources: [{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {a: b}}])");
  AwaitReady("ManifestSet", "settings");

  for (const auto& [kind, name] : {std::pair{"ManifestSet", "settings"},
                                   {"ConfiguredDaemonSet", "nova-compute"},
                                   {"AMQPServer", "rabbit"}}) {
    Delete(kind, name);
    AwaitGone(kind, name);
  }
  EXPECT_THAT(broker().Users(), IsEmpty());
  EXPECT_TRUE(At(other.Get("ConfiguredDaemonSet", "nova-compute"), "status").is_null());
  EXPECT_EQ(sandbox().Metric("gateway", "lockstep_kubernetes_requests_total", R"(code="403")"), 0);
}

}  // namespace
}  // namespace lockstep::e2e
