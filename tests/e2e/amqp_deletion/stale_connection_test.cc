// RabbitMQ can list a brief connection for ever. Proxies stand in for that race.
#include "tests/e2e/amqp_fixture/amqp_fixture.h"

namespace lockstep::e2e {
namespace {

using StaleConnectionTest = AmqpTest;

TEST_F(StaleConnectionTest, StopsHoldingOnlyWhereItsNodesNewerStatisticsLackIt) {
  const std::string node = StringAt(rabbit().Get("overview"), "node");
  HttpProxy proxy(rabbit().management_url);
  proxy.Intercept([&](const ProxiedRequest& request) {
    const auto listed_on = [](const std::string& where) {
      const Json connection = {{"name", "10.0.0.1:1 -> 10.0.0.2:5672"}, {"node", where}};
      return Fault{.status = 200, .body = DumpJson(Json::array({connection}))};
    };
    if (request.path == "/api/connections/username/stale") return listed_on(node);
    if (request.path == "/api/connections/username/unknown") return listed_on("silent");
    if (request.path.starts_with("/api/nodes/silent")) return Fault{.status = 200, .body = "{}"};
    // This node takes no second sample while the test runs.
    if (request.path == "/api/connections/username/unsampled") return listed_on("slow");
    if (request.path.starts_with("/api/nodes/slow")) {
      return Fault{.status = 200, .body = R"({"uptime": 60000})"};
    }
    return Fault{};
  });
  AddRabbitBehind(proxy);
  const Args names = {"live", "unknown", "unsampled", "stale"};
  for (const std::string& name : names) ApplyUser(name, "user: " + name);
  const auto client = Connect("live", AwaitIssued("live").password);
  for (const std::string& name : names) {
    AwaitIssued(name);
    Delete("AMQPUser", name);
    AwaitReason("AMQPUser", name, "Held");
  }

  Eventually(
      "the stale one goes", [&] { return !Exists("AMQPUser", "stale"); },
      Patience() + absl::Seconds(30));
  Consistently("the others stay", [&] {
    return rabbit().Users() == std::set<std::string>{"live", "unknown", "unsampled"};
  });
  EXPECT_TRUE(client->Running());
  proxy.Intercept(nullptr);
}

}  // namespace
}  // namespace lockstep::e2e
