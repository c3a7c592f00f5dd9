// What many users cost, counted in requests.
#include <atomic>
#include <map>

#include "absl/strings/str_cat.h"
#include "lib/base/marks.h"
#include "lib/base/parallel.h"
#include "tests/e2e/amqp_fixture/amqp_fixture.h"
#include "tests/support/yaml.h"

namespace lockstep::e2e {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;

// More than one batch.
constexpr int kUsers = 300;

class FleetTest : public AmqpTest {
 protected:
  // As a ConfiguredDaemonSet makes them.
  void AddChildren(int count = kUsers) {
    ParallelFor(count, 8, [&](size_t i) {
      const std::string node = absl::StrCat("node-", i);
      Create({{"apiVersion", marks::kApiVersion},
              {"kind", "AMQPUser"},
              {"metadata",
               {{"name", node},
                {"finalizers", {marks::kFinalizer}},
                {"labels", {{marks::kSet, "fleet"}, {"team", "not-copied"}}},
                {"annotations",
                 {{marks::kOwner, "ConfiguredDaemonSet/fleet"}, {marks::kNode, node}}}}},
              {"spec", {{"serverRef", {{"name", "rabbit"}}}, {"user", node}}}});
    });
    // Listing thousands of them again and again would take longer than making them.
    Eventually(
        "all are stored", [&] { return std::ssize(rabbit().Users()) >= count; }, 3 * Patience());
    Eventually("all are ready",
               [&] { return std::ranges::count_if(List("AMQPUser"), IsReady) == count; });
  }

  // "heavy" has Secrets that pass for its credentials, and weigh more than any call may. The
  // gateway is down meanwhile, or its watches could show it the user before the Secrets.
  void AddHeavyUserBetweenTwo() const {
    sandbox().Stop("gateway");
    for (const char* name : {"heavy-1", "heavy-2"}) {
      Create({{"apiVersion", "v1"},
              {"kind", "Secret"},
              {"metadata", {{"name", name}, {"annotations", {{marks::kOwner, "AMQPUser/heavy"}}}}},
              {"stringData", {{"commas", std::string(1'000'000, ',')}}}});
    }
    for (const char* name : {"first", "heavy", "last"}) {
      ApplyUser(name, absl::StrCat("user: ", name));
    }
    sandbox().Start("gateway");
  }

  static double CallsOf(std::string_view method) {
    return sandbox().Metric("amqp", "lockstep_rpc_served_total",
                            absl::StrCat(R"(method=")", method, "\""));
  }

  // How many calls were too large.
  static double RefusalsOf(std::string_view method) {
    return sandbox().Metric("amqp", "lockstep_rpc_served_total",
                            absl::StrCat(R"(code="RESOURCE_EXHAUSTED",method=")", method, "\""));
  }

  static Args PathsFrom(const HttpProxy& proxy, size_t first) {
    Args paths;
    const std::vector<ProxiedRequest> requests = proxy.Requests();
    for (size_t i = first; i < requests.size(); ++i) paths.push_back(requests[i].path);
    return paths;
  }
};

TEST_F(FleetTest, EachUserCostsOneSecretOnePutOneLoginAndOneStatusAndAnEventReadsOnlyItsOwn) {
  HttpProxy proxy(rabbit().management_url);
  AddRabbitBehind(proxy, "checkInterval: 1h");
  AwaitReady("AMQPServer", "rabbit");
  ExpectQuiet(absl::ZeroDuration());
  const Mark before;
  const double logins = sandbox().Metric("amqp", "lockstep_broker_logins_total");
  AddChildren();
  ExpectQuiet(absl::ZeroDuration());

  std::map<std::string, int> writes;
  for (const Write& write : before.GatewayWrites()) ++writes[write.verb + " " + write.resource];
  EXPECT_THAT(writes,
              ElementsAre(Pair("create secrets", kUsers), Pair("patch amqpusers/status", kUsers)));
  EXPECT_EQ(proxy.Writes().size(), kUsers);
  EXPECT_EQ(sandbox().Metric("amqp", "lockstep_broker_logins_total") - logins, kUsers);
  const Issued issued = AwaitIssued("node-7");
  const Json metadata = Get("Secret", issued.secret)["metadata"];
  EXPECT_EQ(metadata["labels"], (Json{{marks::kSet, "fleet"}}));
  EXPECT_EQ(StringAt(metadata, "annotations", marks::kNode), "node-7");

  const size_t requests = proxy.Requests().size();
  Rotate("node-7", "one");
  AwaitIssued("node-7", issued.secret);
  AwaitGone("Secret", issued.secret);
  for (const std::string& path : PathsFrom(proxy, requests)) {
    EXPECT_THAT(path, ::testing::ContainsRegex("/whoami$|/vhosts/%2F|/node-7"));
  }
}

TEST_F(FleetTest, ACheckIsOneFleetWideReadAndALostFleetComesBackWithoutAWriteToItsUsers) {
  HttpProxy proxy(rabbit().management_url);
  AddRabbitBehind(proxy);
  AddChildren();
  const Issued issued = AwaitIssued("node-7");
  ExpectQuiet(absl::ZeroDuration());

  const size_t requests = proxy.Requests().size();
  Eventually("two checks pass",
             [&] { return std::ranges::count(PathsFrom(proxy, requests), "/api/users") >= 2; });
  for (const std::string& path : PathsFrom(proxy, requests)) {
    EXPECT_THAT(path,
                ::testing::MatchesRegex("/api/(whoami|overview.*|users|(topic-)?permissions)"));
  }

  sandbox().Stop("gateway");
  rabbit().Clear();
  const Mark cleared;
  sandbox().Start("gateway");
  Eventually("all are back", [&] { return rabbit().Users().size() == kUsers && CanLogIn(issued); });
  for (const Write& write : cleared.GatewayWrites()) EXPECT_EQ(write.resource, "events");

  Request("DELETE", Path("AMQPUser"));
  Eventually("all are gone", [&] { return Names("AMQPUser").empty(); });
  EXPECT_TRUE(rabbit().Users().empty());
  EXPECT_TRUE(Credentials().empty());
}

TEST_F(FleetTest, AnUnchangedBrokerNeedsNoPlanAndALostUserOrStatusIsStillRepaired) {
  AddRabbit();
  AddChildren();
  const Issued issued = AwaitIssued("node-1");
  const auto await_checks_without_a_plan = [] {
    Eventually("two checks in a row plan nothing", [] {
      const double plans = CallsOf("PlanCredentials");
      const double checks = CallsOf("CheckBroker");
      Eventually("two checks pass", [&] { return CallsOf("CheckBroker") >= checks + 3; });
      return CallsOf("PlanCredentials") == plans;
    });
  };
  await_checks_without_a_plan();
  // The second time, the broker's users look exactly as the last check saw them.
  for (size_t losses = 1; losses <= 2; ++losses) {
    rabbit().Delete("users/node-1");
    Eventually("it is repaired", [&] { return Events("Repaired").size() >= losses; });
  }
  EXPECT_TRUE(CanLogIn(issued));

  await_checks_without_a_plan();
  Request("PATCH", Path("AMQPUser", "node-1") + "/status", R"({"status": {"conditions": null}})",
          "application/merge-patch+json");
  AwaitReady("AMQPUser", "node-1");
}

TEST_F(FleetTest, ACheckOfMoreUsersThanOneCallTakesRepairsThemAll) {
  constexpr int kMany = 6100;
  HttpProxy proxy(rabbit().management_url);
  AddRabbitBehind(proxy, "{checkInterval: 1h, verifyLogin: false}");
  AddChildren(kMany);
  ExpectQuiet(absl::ZeroDuration());
  // Whichever order the check takes them in, some of these are in its second call.
  size_t lost = 0;
  for (int i = 0; i < kMany; i += 10, ++lost) rabbit().Delete(absl::StrCat("users/node-", i));
  const size_t writes = proxy.Writes().size();
  const Mark before;
  Annotate("AMQPServer", "rabbit", "lockstep.dev/check", "now");
  Eventually("all are back", [&] { return rabbit().Users().size() == kMany; });
  ExpectQuiet(absl::ZeroDuration());
  EXPECT_EQ(proxy.Writes().size() - writes, lost);
  for (const Write& write : before.GatewayWrites()) EXPECT_EQ(write.resource, "events");
}

TEST_F(FleetTest, ALostFleetIsWrittenBackWholeBeforeTheFirstLoginIsProven) {
  const auto logins = [] { return sandbox().Metric("amqp", "lockstep_broker_logins_total"); };
  std::atomic<int> puts = 0;
  std::atomic<double> logins_at_last_put = -1;
  HttpProxy proxy(rabbit().management_url);
  AddRabbitBehind(proxy, "checkInterval: 1h");
  AddChildren();
  sandbox().Stop("gateway");
  rabbit().Clear();
  const double before = logins();
  proxy.Intercept([&](const ProxiedRequest& request) {
    if (request.method == "PUT" && ++puts == kUsers) logins_at_last_put = logins();
    return Fault{};
  });

  sandbox().Start("gateway");
  Eventually("all are proven", [&] { return logins() >= before + kUsers; });
  EXPECT_EQ(logins_at_last_put, before);
}

TEST_F(FleetTest, UsersWhoseCredentialsDoNotFitOneCallAreCheckedInSeveral) {
  // Each credential has a copy of the bundle, and a message holds 64 MiB.
  constexpr int kLargeUsers = 72;
  ApplySecret("bundle", {{"ca.crt", std::string(1'000'000, '#')}});
  AddRabbit(R"({checkInterval: 1h, verifyLogin: false,
                amqp: {tls: {enabled: true, caSecretKeyRef: {name: bundle, key: ca.crt}}}})");
  AddChildren(kLargeUsers);

  rabbit().Clear();
  Patch("AMQPServer", "rabbit", "spec: {checkInterval: 2h}");
  Eventually("all are back", [&] { return rabbit().Users().size() == kLargeUsers; });
  AwaitReady("AMQPServer", "rabbit");
  // Otherwise every later gateway would list their Secrets.
  Request("DELETE", Path("AMQPUser"));
  Eventually("all are gone", [&] { return Names("AMQPUser").empty(); });
}

TEST_F(FleetTest, AUserThatIsTooLargeForAnyCallFailsAlone) {
  AddRabbit();
  AddHeavyUserBetweenTwo();
  AwaitReason("AMQPUser", "heavy", "CallTooLarge");
  AwaitUsers({"first", "last"});

  rabbit().Clear();
  AwaitUsers({"first", "last"});
  AwaitReady("AMQPServer", "rabbit");
  Delete("Secret", "heavy-1");
  Delete("Secret", "heavy-2");
  AwaitIssued("heavy");
}

TEST_F(FleetTest, UsersAreReadByNameWhenTheBrokersListIsTooLargeForAnyCall) {
  const Json crowd(std::vector<int>(2'000'000));
  const Fault heavy{.status = 200, .body = DumpJson(crowd)};
  HttpProxy proxy(rabbit().management_url);
  proxy.Intercept([&](const ProxiedRequest& request) {
    return request.path == "/api/users" ? heavy : Fault{};
  });
  const double before = RefusalsOf("PlanCredentials");
  AddRabbitBehind(proxy);
  AddChildren(2);

  rabbit().Clear();
  AwaitUsers({"node-0", "node-1"});
  EXPECT_GT(RefusalsOf("PlanCredentials"), before) << "the list was not too large";
  AwaitReady("AMQPServer", "rabbit");
}

TEST_F(FleetTest, HoldersThatDoNotFitOneCallAreFoundInSeveral) {
  constexpr int kHeldUsers = 4;
  AddRabbit();
  // The holders of each user are asked for with all that the pod refers to, which weighs 50 MB.
  Json pod = Yaml(R"(
apiVersion: v1
kind: Pod
metadata: {name: app}
spec: {containers: [{name: app, image: app}], volumes: [{name: heavy}]})");
  pod["spec"]["volumes"][0]["secret"]["secretName"] = std::string(500'000, ',');
  std::vector<std::string> users;
  for (int i = 0; i < kHeldUsers; ++i) {
    const std::string& user = users.emplace_back(absl::StrCat("user-", i));
    ApplyUser(user, "user: " + user);
    pod["spec"]["volumes"].push_back(
        {{"name", user}, {"secret", {{"secretName", AwaitIssued(user).secret}}}});
  }
  Create(pod);
  for (const std::string& user : users) Rotate(user, "one");
  for (const std::string& user : users) AwaitHeldBy(user, user, ElementsAre("Pod/app"));

  ExpectQuiet(absl::ZeroDuration());
  const Mark held;
  const double before = RefusalsOf("FindHolders");
  Eventually("two checks pass", [&] { return RefusalsOf("FindHolders") >= before + 2; });
  EXPECT_THAT(held.GatewayWrites(), ::testing::IsEmpty());
  for (const std::string& user : users) EXPECT_EQ(StringAt(Retiring(user)[0], "message"), "");
}

TEST_F(FleetTest, AnOutageInOnePartOfABatchKeepsWhatEarlierPartsPublished) {
  std::atomic<bool> has_written = false;
  HttpProxy proxy(rabbit().management_url);
  proxy.Intercept([&](const ProxiedRequest& request) {
    if (request.method == "PUT") has_written = true;
    return Fault{.status = has_written && request.path == "/api/users" ? 500 : 0};
  });
  AddRabbitBehind(proxy);
  AddHeavyUserBetweenTwo();

  AwaitReason("AMQPUser", "last", "BrokerError");
  AwaitReason("AMQPUser", "first", "BrokerError");
  EXPECT_EQ(StringAt(Get("AMQPUser", "first"), "status", "username"), "first");
}

}  // namespace
}  // namespace lockstep::e2e
