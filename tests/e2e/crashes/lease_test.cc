// A leader that loses its lease while a service is working for it.

#include <atomic>

#include "absl/strings/match.h"
#include "absl/synchronization/notification.h"
#include "tests/e2e/faults_fixture/fixture.h"

namespace lockstep::e2e {
namespace {

using LeaseTest = FaultTest;

TEST_F(LeaseTest, ALeaderThatCannotRenewCancelsItsCallsBeforeTheLeasePasses) {
  std::atomic<int> broker_writes = 0;
  absl::Notification taking_over;
  absl::Notification may_take_over;
  HttpProxy leader = HttpProxy::ForGateway();
  HttpProxy standby = HttpProxy::ForGateway();
  HttpProxy management(broker().management_url);
  const auto is_lease = [](const ProxiedRequest& r) {
    return absl::StrContains(r.path, "/leases");
  };
  const auto calls_ended = [] {
    return sandbox().Metric("amqp", "lockstep_rpc_served_total", R"(method="EnsureUsers")");
  };

  sandbox().Restart("gateway", {"--leader-elect=true", "--lease-seconds=10",
                                "--kubeconfig=" + leader.WriteKubeconfig()});
  DeclareServer(*this, {broker()}, management.url(), "1h");
  AwaitReady("AMQPServer", "rabbit");
  // The standby's claim is held up, so that the test sees the moment before the lease passes.
  standby.Intercept([&](const ProxiedRequest& request) {
    if (!is_lease(request) || request.method == "GET") return Fault{};
    if (!taking_over.HasBeenNotified()) taking_over.Notify();
    return Fault{.drop_request = !may_take_over.HasBeenNotified()};
  });
  sandbox().Start("gateway-2",
                  {"--leader-elect=true", "--kubeconfig=" + standby.WriteKubeconfig()});

  // The call has three writes to make. The first is held until the standby makes its claim.
  management.Intercept([&](const ProxiedRequest& request) {
    if (request.method == "PUT" && ++broker_writes == 1) {
      taking_over.WaitForNotificationWithTimeout(Patience());
    }
    return Fault{};
  });
  const double calls_before = calls_ended();
  DeclareApiUser(*this);
  Eventually("a call is in flight", [&] { return broker_writes > 0; });
  leader.Intercept([&](const ProxiedRequest& request) {
    return Fault{.delay = is_lease(request) ? absl::InfiniteDuration() : absl::ZeroDuration()};
  });
  ASSERT_EQ(calls_ended(), calls_before);

  ASSERT_TRUE(taking_over.WaitForNotificationWithTimeout(Patience()));
  const size_t kubernetes_writes = leader.Writes().size();
  Eventually("the call ends", [&] { return calls_ended() > calls_before; });
  Eventually("the old leader ends",
             [] { return sandbox().Process("gateway")["state"] == "exited"; });
  EXPECT_EQ(sandbox().Stop("gateway"), 1);
  EXPECT_EQ(leader.Writes().size(), kubernetes_writes);
  EXPECT_EQ(broker_writes, 1);

  const std::vector<std::string> stored = Names("Secret");
  may_take_over.Notify();
  const Json user = AwaitReady("AMQPUser", "api");
  EXPECT_THAT(stored, ::testing::Contains(StringAt(user, "status", "secretName")));
  AwaitSettled();
  sandbox().Stop("gateway-2");
}

}  // namespace
}  // namespace lockstep::e2e
