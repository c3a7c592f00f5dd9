// Brokers that are set up differently, or that misbehave.
#include <atomic>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tests/e2e/amqp_fixture/amqp_fixture.h"
#include "tests/support/yaml.h"

namespace lockstep::e2e {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::StartsWith;

class TlsTest : public AmqpTest, public ::testing::WithParamInterface<const char*> {
 protected:
  std::string process() const { return absl::StrCat("tls", GetParam()[0] == '4' ? "" : "old"); }
  Broker rabbit() const override { return sandbox().GetBroker(process()); }
  void TrustCurrentCa() { ApplySecret("ca", {{"ca.crt", ReadText(rabbit().ca_file)}}); }
};
ON_EACH_RABBIT(TlsTest);

TEST_P(TlsTest, APrivateCaAnotherNameAndAPathPrefixWorkAndTheCaCanBeReplaced) {
  const Broker target = sandbox().AddBroker(
      process(), {.version = GetParam(), .path_prefix = "/mq", .tls_names = {"rabbit.test"}});
  TrustCurrentCa();
  const Json ca = Yaml("caSecretKeyRef: {name: ca, key: ca.crt}");
  Json spec = {{"management", {{"url", target.tls_management_url + "/"}}},
               {"amqp", {{"hosts", {target.tls_address}}, {"tls", {{"enabled", true}}}}}};
  const auto apply = [&] { AddServer("rabbit", spec, target); };
  ApplyUser("app", "user: app");

  // Each of the two protocols needs both the authority and the name.
  apply();
  AwaitReason("AMQPServer", "rabbit", "TLSFailed");
  spec["management"]["tls"] = ca;
  apply();
  AwaitReason("AMQPServer", "rabbit", "TLSFailed");
  spec["management"]["tls"]["serverName"] = "rabbit.test";
  spec["amqp"]["tls"].update(ca);
  apply();
  AwaitReady("AMQPServer", "rabbit");
  Eventually("the login fails", [&] {
    return absl::StrContains(AwaitReason("AMQPUser", "app", "TLSFailed"), "logging in");
  });
  spec["amqp"]["tls"]["serverName"] = "rabbit.test";
  apply();
  const Issued first = AwaitIssued("app");
  StringMap data = SecretData(first.secret);
  EXPECT_EQ(data["ca.crt"], ReadText(target.ca_file));
  EXPECT_THAT(data["uri"], StartsWith("amqps://"));

  sandbox().RenewBrokerCa(process());
  AwaitReason("AMQPServer", "rabbit", "TLSFailed");
  TrustCurrentCa();
  const Issued second = AwaitIssued("app", first.secret);
  EXPECT_EQ(second.password, first.password);
  EXPECT_EQ(SecretData(second.secret)["ca.crt"], ReadText(target.ca_file));
}

using AccountTest = EachRabbitTest;
ON_EACH_RABBIT(AccountTest);

TEST_P(AccountTest, AWrongAccountOrUrlIsNamedAndChangesNothing) {
  rabbit().Put("users/viewer", {{"password", "pw"}, {"tags", "monitoring"}});
  rabbit().Put("users/plain", {{"password", "pw"}, {"tags", ""}});
  const auto expect = [&](std::string_view reason) {
    AwaitReason("AMQPServer", "rabbit", reason);
    AwaitReason("AMQPUser", "app", reason);
  };
  AddRabbit(absl::StrCat("management: {url: '", rabbit().management_url, "/api'}"));
  ApplyUser("app");
  expect("NotManagementAPI");
  // Else the gateway could see the right URL while it still has the right account.
  Delete("Secret", "rabbit-admin");
  expect("SecretNotFound");
  Broker wrong = rabbit();
  for (const auto& [username, reason] :
       std::vector<std::pair<std::string, std::string>>{{"viewer", "NotAdministrator"},
                                                        {"admin", "AdminLoginRefused"},
                                                        {"plain", "NotAdministrator"}}) {
    wrong.username = username;
    wrong.password = "pw";
    AddServer("rabbit", Json::object(), wrong);
    expect(reason);
  }
  EXPECT_THAT(Credentials(), IsEmpty());
  EXPECT_THAT(rabbit().Users(), ElementsAre("plain", "viewer"));
  AddRabbit();
  EXPECT_TRUE(CanLogIn(AwaitIssued("app")));
}

TEST_P(AccountTest, TheServiceEnsuresAndRemovesAUserForGrpcurl) {
  const Broker target = rabbit();
  const auto call = [&](const std::string& method, Json request) {
    request["broker"] = {{"management",
                          {{"url", target.management_url},
                           {"username", target.username},
                           {"password", target.password}}},
                         {"amqp", {{"hosts", {target.address}}}}};
    return Grpcurl("amqp", "lockstep.amqp.v1.Identities/" + method, request).AsJson();
  };
  AddForeignUser("theirs", "pw");
  const Json ensure = Yaml(R"(
users:
- {owner: {installation: laptop, name: demo}, username: demo, password: s3cret}
- {owner: {installation: laptop, name: demo}, username: theirs, password: mine, likelyAbsent: true}
- {owner: {installation: laptop, name: demo}, username: admin, password: mine, adopt: true})");
  const Json results = call("EnsureUsers", ensure)["results"];
  EXPECT_EQ(results[0], Yaml("changes: [user]"));
  EXPECT_EQ(StringAt(results[1], "error", "reason"), "Conflict");
  EXPECT_EQ(StringAt(results[2], "error", "reason"), "ManagementAccount");
  EXPECT_TRUE(target.CanLogIn("theirs", "pw"));
  EXPECT_EQ(call("EnsureUsers", ensure)["results"][0], Json::object());

  const auto client = Connect("demo", "s3cret");
  Eventually("only the client is listed", [&] {
    return call("ListConnections", {{"username", "demo"}})["connections"].size() == 1;
  });
  const auto remove = [&](const char* username, const char* mode) {
    const Json removal = {
        {"owner", ensure["users"][0]["owner"]}, {"username", username}, {"mode", mode}};
    return StringAt(call("RemoveUsers", {{"removals", {removal}}})["results"][0], "error",
                    "reason");
  };
  EXPECT_EQ(remove("theirs", "MODE_DELETE"), "Conflict");
  EXPECT_EQ(remove("demo", "MODE_DELETE_IF_IDLE"), "Connected");
  EXPECT_EQ(remove("demo", "MODE_DELETE"), "");
  EXPECT_EQ(remove("demo", "MODE_DELETE"), "");
  EXPECT_THAT(target.Users(), ElementsAre("theirs"));
}

using BrokerFaultTest = AmqpTest;

TEST_F(BrokerFaultTest, AFailedWriteIsReportedWithoutTheReplyAndRetriedWithBackoff) {
  const std::string marker = "marker-that-must-stay-secret";
  HttpProxy proxy(rabbit().management_url);
  const auto answer = [&](int status, const std::string& part) {
    proxy.Intercept([=](const ProxiedRequest& request) {
      const bool fails = absl::StrContains(request.method + " " + request.path, part);
      return Fault{.status = fails ? status : 0,
                   .body = DumpJson({{"error", marker}, {"reason", marker}})};
    });
  };
  answer(401, "/api/");
  AddRabbitBehind(proxy, "checkInterval: 1h");
  ApplySecret("pw", {{"password", marker}});
  ApplyUser("app", R"(
user: app
passwordSecretKeyRef: {name: pw}
vhosts: [{name: /, topicPermissions: [{exchange: e}]}])");
  std::string seen = AwaitReason("AMQPUser", "app", "AdminLoginRefused");

  answer(500, "PUT /api/topic-permissions");
  seen += AwaitReason("AMQPUser", "app", "BrokerError");
  EXPECT_THAT(seen, HasSubstr("topic permissions"));
  EXPECT_THAT(rabbit().Users(), ElementsAre("app"));
  const auto unpublished = [&] {
    return StringAt(Get("AMQPUser", "app"), "status", "secretName").empty();
  };
  Consistently("nothing is advertised", unpublished, absl::Seconds(3));
  // Doubling from 50 ms, twenty tries would take hours.
  EXPECT_LT(proxy.Writes().size(), 20);

  proxy.Intercept(nullptr);
  EXPECT_TRUE(CanLogIn(AwaitIssued("app")));
  for (const char* kind : {"Event", "AMQPUser", "AMQPServer"}) seen += DumpJson(List(kind));
  for (const char* name : {"amqp", "gateway"}) {
    seen += sandbox().Log(name) + sandbox().Metrics(name);
  }
  EXPECT_THAT(seen, Not(HasSubstr(marker)));
  EXPECT_THAT(seen, Not(HasSubstr(rabbit().password)));
}

TEST_F(BrokerFaultTest, AClusterNodeThatHasNotHeardOfANewUserIsAskedAgain) {
  std::atomic<int> grants = 0;
  HttpProxy proxy(rabbit().management_url);
  proxy.Intercept([&](const ProxiedRequest& request) {
    const bool lags = request.path.starts_with("/api/topic-permissions/") && ++grants == 1;
    return Fault{.status = lags ? 400 : 0, .body = R"({"reason": "vhost_or_user_not_found"})"};
  });
  Json request = Yaml(R"(
broker: {amqp: {skipLoginProof: true}}
users:
- owner: {installation: laptop, name: demo}
  username: demo
  password: s3cret
  rights: {vhosts: [{name: /, topicPermissions: [{exchange: e}]}]})");
  request["broker"]["management"] = {
      {"url", proxy.url()}, {"username", rabbit().username}, {"password", rabbit().password}};
  const Json response =
      Grpcurl("amqp", "lockstep.amqp.v1.Identities/EnsureUsers", request).AsJson();
  EXPECT_TRUE(At(response["results"][0], "error").is_null()) << response;
  EXPECT_EQ(rabbit().Get("users/demo/topic-permissions").size(), 1);
  EXPECT_EQ(grants, 2);
}

TEST_F(BrokerFaultTest, ARedirectIsNotFollowed) {
  HttpProxy elsewhere(rabbit().management_url);
  HttpProxy proxy(rabbit().management_url);
  proxy.Intercept([&](const ProxiedRequest& request) {
    return Fault{.status = 307, .headers = {"Location: " + elsewhere.url() + request.path}};
  });
  AddRabbitBehind(proxy);
  EXPECT_THAT(AwaitReason("AMQPServer", "rabbit", "NotManagementAPI"), HasSubstr("redirects"));
  EXPECT_THAT(elsewhere.Requests(), IsEmpty());
}

TEST_F(BrokerFaultTest, AManagementUrlWithTheWrongPortOrSchemeIsNamed) {
  AddRabbit(absl::StrCat("management: {url: 'http://", rabbit().address, "'}"));
  EXPECT_THAT(AwaitReason("AMQPServer", "rabbit", "InvalidAddress"), HasSubstr("check the port"));
  const std::string http_port = rabbit().management_url.substr(std::string("http://").size());
  AddRabbit(absl::StrCat("management: {url: 'https://", http_port, "'}"));
  EXPECT_THAT(AwaitReason("AMQPServer", "rabbit", "TLSFailed"), HasSubstr("speaks TLS"));
}

TEST_F(BrokerFaultTest, AWrongAmqpPortIsNamedUnlessTheProofIsOff) {
  const std::string http_port = rabbit().management_url.substr(std::string("http://").size());
  AddRabbit(absl::StrCat("amqp: {hosts: ['", http_port, "']}"));
  ApplyUser("app");
  Eventually("the port is blamed", [&] {
    return absl::StrContains(StringAt(ConditionOf(Get("AMQPUser", "app"), "Ready"), "message"),
                             "logging in at " + http_port);
  });
  Patch("AMQPServer", "rabbit", "spec: {verifyLogin: false}");
  EXPECT_TRUE(CanLogIn(AwaitIssued("app")));
}

TEST_F(BrokerFaultTest, AmqpHostsOfAnotherBrokerFailTheProof) {
  const Broker other = sandbox().AddBroker("old", {.version = "3.10"});
  AddRabbit(absl::StrCat("amqp: {hosts: ['", other.address, "']}"));
  ApplyUser("app");
  EXPECT_THAT(AwaitReason("AMQPUser", "app", "LoginRefused"), HasSubstr("same broker"));
}

TEST_F(BrokerFaultTest, AHangingBrokerDelaysNoOther) {
  HttpProxy slow(sandbox().AddBroker("old", {.version = "3.10"}).management_url);
  slow.Intercept([](const ProxiedRequest& request) {
    return Fault{.delay =
                     request.method == "PUT" ? absl::InfiniteDuration() : absl::ZeroDuration()};
  });
  sandbox().Stop("gateway");
  AddServer("slow", {{"management", {{"url", slow.url()}}}}, sandbox().GetBroker("old"));
  for (int i = 0; i < 40; ++i) ApplyUser(absl::StrCat("slow-", i), "serverRef: {name: slow}");
  const auto timeouts = [] {
    return sandbox().Metric("amqp", "lockstep_broker_requests_total",
                            R"(code="TimedOut",method="PUT")");
  };
  const double unrelated = timeouts();
  const auto sent = [&] { return unrelated + static_cast<double>(slow.Writes().size()); };
  sandbox().Start("gateway");

  // A user that had to wait for the slow broker would come only after a timeout. So may one on a
  // busy machine, which then gets another try while the next requests hang.
  Issued app;
  double hanging = 0;
  int tries = 0;
  Eventually("a user is issued while the same requests hang", [&] {
    double before = 0;
    Eventually("the slow broker has its fill", [&] {
      before = timeouts();
      return sent() - before >= 16;
    });
    const std::string name = absl::StrCat("app-", ++tries);
    AddRabbit();
    ApplyUser(name);
    app = AwaitIssued(name);
    hanging = sent() - before;
    return timeouts() == before;
  });
  EXPECT_EQ(hanging, 16) << "requests to one broker are bounded";
  EXPECT_TRUE(CanLogIn(app));
}

TEST_F(BrokerFaultTest, AMissingServiceIsNamedAndLeavesReadyUsersAlone) {
  AddRabbit();
  ApplyUser("settled");
  AwaitIssued("settled");
  const Json before = Get("AMQPUser", "settled");
  sandbox().Stop("amqp");
  ApplyUser("new");
  AwaitReason("AMQPUser", "new", "ServiceUnavailable");
  AwaitReason("AMQPServer", "rabbit", "ServiceUnavailable");
  Consistently(
      "it stays as it is", [&] { return Get("AMQPUser", "settled") == before; }, absl::Seconds(3));
  sandbox().Start("amqp");
  AwaitIssued("new");
}

}  // namespace
}  // namespace lockstep::e2e
