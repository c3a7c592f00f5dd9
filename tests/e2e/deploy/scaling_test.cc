// Several replicas of the services and the gateway.
#include "tests/e2e/deploy/fleet.h"
#include "tests/e2e/harness/proxy.h"

namespace lockstep::e2e {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;

const Args kServices = {"naming", "amqp", "nodes"};

class ScalingTest : public FleetTest {
 protected:
  void DoubleServices() {
    for (const std::string& name : kServices) sandbox().Start(name + "-2");
    sandbox().Restart("gateway");
  }

  static double Served(const std::string& name) {
    return sandbox().Metric(name, "lockstep_rpc_served_total", R"(code="OK")");
  }

  Args Election(int lease_seconds) {
    return {"--leader-elect=true", absl::StrCat("--lease-seconds=", lease_seconds)};
  }

  static bool Leads(const std::string& name) {
    return sandbox().Metric(name, "lockstep_leader") == 1;
  }

  // Returns with "gateway" leading and "gateway-2" standing by.
  void StartTwoGateways(int lease_seconds, const Args& leader_flags = {}) {
    sandbox().Stop("gateway");
    Cluster("lockstep-system").Delete("Lease", "lockstep-gateway");
    Args flags = Election(lease_seconds);
    flags.insert(flags.end(), leader_flags.begin(), leader_flags.end());
    sandbox().Start("gateway", flags);
    Eventually("the first gateway leads", [] { return Leads("gateway"); });
    sandbox().Start("gateway-2", Election(lease_seconds));
  }
};

TEST_F(ScalingTest, CallsSpreadOverReplicasAndEachGetsTheInventory) {
  DoubleServices();
  const double before = Served("naming");
  StartFleet();
  for (const std::string& name : kServices) {
    Eventually(name + "-2 takes calls", [&] { return Served(name + "-2") > 0; });
  }
  EXPECT_GT(Served("naming"), before);
  for (const std::string name : {"nodes", "nodes-2"}) {
    Eventually(name + " knows every node", [&] {
      const Output list = Grpcurl(name, "lockstep.nodes.v1.Inventory/ListNodes", Json::object());
      return list.AsJson()["nodes"].size() == kNodes;
    });
  }
}

TEST_F(ScalingTest, RolloutSurvivesARollingRestartOfEveryService) {
  DoubleServices();
  StartFleet();
  for (const std::string& service : kServices) {
    ChangeConfig();
    for (const std::string& name : {service, service + "-2"}) {
      EXPECT_EQ(sandbox().Stop(name), 0) << name;
      sandbox().Start(name);
    }
    AwaitRollout();
  }
  EXPECT_THAT(start().Logins("refused"), IsEmpty());
  ExpectQuiet();
}

TEST_F(ScalingTest, OneReplicaCarriesOnWhileTheOtherIsDead) {
  DoubleServices();
  StartFleet();
  for (const std::string& name : kServices) sandbox().Kill(name);
  ChangeConfig();
  AwaitRollout();
}

TEST_F(ScalingTest, CleanStopHandsOverWithoutWaitingForTheLease) {
  StartTwoGateways(/*lease_seconds=*/30);
  StartFleet();
  EXPECT_FALSE(Leads("gateway-2"));
  EXPECT_EQ(sandbox().Metric("gateway-2", "lockstep_reconciles_total"), 0);
  const std::vector<std::string> pods = Names("Pod");

  sandbox().Freeze("gateway-2");
  EXPECT_EQ(sandbox().Stop("gateway"), 0);
  const Json lease = Cluster("lockstep-system").Get("Lease", "lockstep-gateway");
  EXPECT_EQ(StringAt(lease, "spec", "holderIdentity"), "");
  const Mark handover;
  sandbox().Thaw("gateway-2");
  Eventually("the standby works",
             [] { return sandbox().Metric("gateway-2", "lockstep_reconciles_total") > 0; });
  ExpectQuiet();
  EXPECT_EQ(Names("Pod"), pods);
  EXPECT_THAT(handover.Logins(), IsEmpty());
  ChangeConfig();
  AwaitRollout();
}

TEST_F(ScalingTest, StandbyFinishesTheRolloutOfAKilledLeader) {
  StartTwoGateways(/*lease_seconds=*/15);
  StartFleet();
  // No pod starts or ends meanwhile, so the rollout cannot get past its first node.
  sandbox().Freeze("simulator");
  ChangeConfig();
  AwaitReason("ConfiguredDaemonSet", "nova-compute", "RollingOut");
  sandbox().Kill("gateway");
  sandbox().Thaw("simulator");
  AwaitRollout();
  EXPECT_TRUE(Leads("gateway-2"));
  EXPECT_THAT(start().Logins("refused"), IsEmpty());
}

TEST_F(ScalingTest, LeaderThatCannotRenewStopsWritingBeforeTheLeasePasses) {
  HttpProxy proxy = HttpProxy::ForGateway();
  StartTwoGateways(/*lease_seconds=*/15, {"--kubeconfig=" + proxy.WriteKubeconfig()});
  StartFleet();

  proxy.Intercept([](const ProxiedRequest& request) {
    return Fault{.status = absl::StrContains(request.path, "/leases") ? 500 : 0};
  });
  // There is work to do all the while.
  Eventually("the standby leads", [&] {
    ChangeConfig();
    return Leads("gateway-2");
  });
  const size_t writes = proxy.Writes().size();
  Eventually("the old leader has ended",
             [] { return sandbox().Process("gateway")["state"] == "exited"; });
  EXPECT_EQ(sandbox().Stop("gateway"), 1);
  EXPECT_THAT(sandbox().Log("gateway"), HasSubstr("lost the lease"));
  AwaitRollout();
  EXPECT_EQ(proxy.Writes().size(), writes);
}

}  // namespace
}  // namespace lockstep::e2e
