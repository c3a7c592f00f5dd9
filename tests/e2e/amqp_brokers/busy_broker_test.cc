// A broker that is busy or failing is not asked harder.
#include "absl/synchronization/mutex.h"
#include "lib/base/time.h"
#include "tests/e2e/amqp_fixture/amqp_fixture.h"

namespace lockstep::e2e {
namespace {

using ::testing::HasSubstr;

using BusyBrokerTest = AmqpTest;

TEST_F(BusyBrokerTest, IsLeftAloneForAsLongAsItAsksWhicheverReplicaHeardIt) {
  sandbox().Start("amqp-2");
  sandbox().Restart("gateway");
  absl::Mutex mu;
  std::vector<absl::Time> asked;
  HttpProxy proxy(rabbit().management_url);
  proxy.Intercept([&](const ProxiedRequest&) {
    const absl::MutexLock lock(mu);
    asked.push_back(MonotonicClock().TimeNow());
    const int status = asked.size() == 1 ? 429 : asked.size() == 2 ? 503 : 0;
    return Fault{.status = status, .headers = {"Retry-After: 3"}};
  });
  AddRabbitBehind(proxy);
  ApplyUser("app");
  Eventually("it is named", [&] { return !Events("BrokerBusy").empty(); });
  EXPECT_THAT(Events("BrokerBusy"), ::testing::Contains(HasSubstr("HTTP 429")));
  EXPECT_TRUE(CanLogIn(AwaitIssued("app")));

  const absl::MutexLock lock(mu);
  EXPECT_GE(asked[1] - asked[0], absl::Seconds(3));
  EXPECT_GE(asked[2] - asked[1], absl::Seconds(3));
}

TEST_F(BusyBrokerTest, AFailingBrokerGetsOneRequestForEachCallOfTheGateway) {
  HttpProxy proxy(rabbit().management_url);
  proxy.Intercept([](const ProxiedRequest&) { return Fault{.status = 500}; });
  AddRabbitBehind(proxy);
  AwaitReason("AMQPServer", "rabbit", "BrokerError");
  Eventually("it is tried again", [&] { return proxy.Requests().size() >= 3; });
  const auto requests = static_cast<double>(proxy.Requests().size());
  const double finished_calls =
      sandbox().Metric("gateway", "lockstep_rpc_sent_total", R"(service="amqp")");
  EXPECT_LE(requests, finished_calls + 1);
}

}  // namespace
}  // namespace lockstep::e2e
