// The vhosts that an AMQPServer lists.
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tests/e2e/amqp_fixture/amqp_fixture.h"
#include "tests/support/yaml.h"

namespace lockstep::e2e {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

constexpr const char* kVhosts = R"(
vhosts:
- {name: nova, defaultQueueType: quorum, limits: {connections: 200, queues: 500}}
- {name: cell/1, defaultQueueType: quorum}
)";

class VhostsTest : public EachRabbitTest {
 protected:
  bool HasQueueTypes() const { return process() == "rabbitmq"; }

  bool NovaIsAsListed() const {
    const Json limits = rabbit().Get("vhost-limits/nova");
    const bool is_limited =
        !limits.empty() && limits[0]["value"] == Yaml("{max-connections: 200, max-queues: 500}");
    const bool is_quorum = StringAt(rabbit().Get("vhosts/nova"), "default_queue_type") == "quorum";
    return is_limited && is_quorum == HasQueueTypes();
  }
};
ON_EACH_RABBIT(VhostsTest);

TEST_P(VhostsTest, AreCreatedAndRepairedBeforeUsersAndAreSilentAtRest) {
  rabbit().Put("vhosts/cell%2F1", {{"description", "theirs"}, {"tags", "a,b"}});
  HttpProxy proxy(rabbit().management_url);
  AddRabbitBehind(proxy, kVhosts);
  const Json ready = ConditionOf(AwaitReady("AMQPServer", "rabbit"), "Ready");
  EXPECT_EQ(absl::StrContains(StringAt(ready, "message"), "has no defaultQueueType"),
            !HasQueueTypes());
  EXPECT_TRUE(NovaIsAsListed());
  const Json cell = rabbit().Get("vhosts/cell%2F1");
  EXPECT_EQ(cell["description"], "theirs");
  EXPECT_EQ(cell["tags"], Yaml("[a, b]"));
  EXPECT_EQ(cell["default_queue_type"] == "quorum", HasQueueTypes());

  const size_t writes = proxy.Writes().size();
  ExpectQuiet(absl::ZeroDuration());
  EXPECT_THAT(proxy.Writes(), SizeIs(writes));
  EXPECT_THAT(Events("Repaired"), IsEmpty());

  rabbit().Put("vhosts/nova", {{"default_queue_type", "classic"}});
  rabbit().Put("vhost-limits/nova/max-queues", {{"value", 1}});
  Eventually("it is repaired", [&] { return NovaIsAsListed() && !Events("Repaired").empty(); });
  EXPECT_THAT(Events("Repaired"), Contains(HasSubstr("of vhost \"nova\"")));

  // A user that finds the vhost missing between two checks does not make a plain one.
  AddRabbitBehind(proxy, absl::StrCat(kVhosts, "checkInterval: 1h"));
  AwaitReady("AMQPServer", "rabbit");
  rabbit().Delete("vhosts/nova");
  ApplyUser("app", "{user: app, vhosts: [{name: nova}]}");
  EXPECT_TRUE(CanLogIn(AwaitIssued("app"), "nova"));
  EXPECT_TRUE(NovaIsAsListed());

  // A vhost that cannot be written stops no revocation.
  proxy.Intercept([](const ProxiedRequest& request) {
    return Fault{.status = request.path.starts_with("/api/vhost-limits/") ? 500 : 0};
  });
  AddRabbitBehind(proxy, "vhosts: [{name: nova}]");
  EXPECT_THAT(AwaitReason("AMQPServer", "rabbit", "BrokerError"), HasSubstr("vhost \"nova\""));
  Patch("AMQPUser", "app", "spec: {revoked: true}");
  AwaitReason("AMQPUser", "app", "Revoked");
  proxy.Intercept(nullptr);
  AwaitReady("AMQPServer", "rabbit");
  EXPECT_THAT(rabbit().Get("vhost-limits/nova")[0]["value"], IsEmpty());

  Delete("AMQPUser", "app");
  Delete("AMQPServer", "rabbit");
  AwaitGone("AMQPServer", "rabbit");
  EXPECT_THAT(rabbit().Get("vhosts"), SizeIs(3));
}

}  // namespace
}  // namespace lockstep::e2e
