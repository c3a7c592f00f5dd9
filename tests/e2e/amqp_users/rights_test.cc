// Issuing a user, keeping its rights as declared, and repairing them.
#include "absl/strings/str_cat.h"
#include "lib/base/text.h"
#include "tests/e2e/amqp_fixture/amqp_fixture.h"
#include "tests/support/yaml.h"

namespace lockstep::e2e {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;
using ::testing::StartsWith;
using ::testing::UnorderedElementsAre;

constexpr const char* kManyRights = R"(
user: app
vhosts:
- name: nova
  permissions: {write: "^a", read: "(?<=x)y"}
  topicPermissions: [{exchange: one, write: "^compute"}, {exchange: two, read: ".*"}]
- name: other
tags: [monitoring]
limits: {connections: 50, channels: 500})";

std::string Repeated(std::string_view text, int times) {
  std::string all;
  while (times-- > 0) all += text;
  return all;
}

class RightsTest : public EachRabbitTest {
 protected:
  // All that the broker knows of a user, but for its password and Lockstep's own tag.
  Json RightsOf(const std::string& username) const {
    const std::string path = "users/" + UrlEncode(username);
    const Json user = rabbit().Get(path);
    Json rights = Json::object();
    for (const Json& tag : At(user, "tags")) {
      if (!AsString(tag).starts_with("lockstep:")) rights["tags"].push_back(tag);
    }
    for (const auto& [name, value] : At(user, "limits").items()) rights[name] = value;
    for (const Json& entry : rabbit().Get(path + "/permissions")) {
      rights[StringAt(entry, "vhost")] = {entry["configure"], entry["write"], entry["read"]};
    }
    for (const Json& entry : rabbit().Get(path + "/topic-permissions")) {
      rights[StringAt(entry, "vhost") + " " + StringAt(entry, "exchange")] =
          Json::array({entry["write"], entry["read"]});
    }
    return rights;
  }

  const Json many_rights_ = Yaml(R"(
nova: ["", "^a", "(?<=x)y"]
nova one: ["^compute", ""]
nova two: ["", ".*"]
other: [".*", ".*", ".*"]
tags: [monitoring]
max-connections: 50
max-channels: 500)");
};
ON_EACH_RABBIT(RightsTest);

TEST_P(RightsTest, AMinimalUserGetsAWorkingSecretWithOneWriteAndThenRests) {
  HttpProxy proxy(rabbit().management_url);
  AddRabbitBehind(proxy);
  ApplyUser("app");
  const Issued app = AwaitIssued("app");

  EXPECT_EQ(app.username, ns() + ".app");
  EXPECT_TRUE(CanLogIn(app));
  const std::string login = absl::StrCat(app.username, ":", app.password, "@", rabbit().address);
  EXPECT_EQ(SecretData(app.secret),
            (StringMap{{"type", "rabbitmq"},
                       {"provider", "lockstep"},
                       {"username", app.username},
                       {"password", app.password},
                       {"host", "127.0.0.1"},
                       {"port", rabbit().address.substr(rabbit().address.find(':') + 1)},
                       {"vhost", "/"},
                       {"uri", "amqp://" + login + "/%2F"},
                       {"transport_url", "rabbit://" + login + "/%2F"}}));
  const Json secret = Get("Secret", app.secret);
  EXPECT_EQ(At(secret, "immutable"), true);
  EXPECT_THAT(At(secret, "metadata", "ownerReferences"), IsEmpty());
  const Json server = AwaitReady("AMQPServer", "rabbit");
  EXPECT_THAT(StringAt(server, "status", "version"), StartsWith(GetParam()));
  EXPECT_EQ(StringAt(server, "status", "ownerId"), UidOf(Get("Namespace", "kube-system")));

  ExpectQuiet(absl::Seconds(2));
  ASSERT_THAT(proxy.Writes(), SizeIs(1));
  EXPECT_THAT(proxy.Writes()[0].body, ::testing::Not(HasSubstr(app.password)));
  EXPECT_EQ(At(Get("AMQPUser", "app"), "metadata", "generation"), 1);
}

TEST_P(RightsTest, RightsFollowTheSpecAndThoseNoLongerWantedGo) {
  HttpProxy proxy(rabbit().management_url);
  AddRabbitBehind(proxy, "allow: {tags: ['*']}");
  ApplyUser("app", kManyRights);
  const Issued app = AwaitIssued("app");
  EXPECT_EQ(RightsOf("app"), many_rights_);

  ApplyUser("app", R"(
user: app
vhosts: [{name: nova, topicPermissions: [{exchange: two, write: w, read: r}]}]
tags: [management, policymaker]
limits: {channels: 7})");
  EXPECT_EQ(AwaitIssued("app").secret, app.secret);
  EXPECT_EQ(RightsOf("app"), Yaml(R"(
nova: [".*", ".*", ".*"]
nova two: [w, r]
tags: [management, policymaker]
max-channels: 7)"));
  EXPECT_TRUE(CanLogIn(app, "nova"));
  EXPECT_FALSE(CanLogIn(app, "other"));

  const size_t writes = proxy.Writes().size();
  ExpectQuiet(absl::Seconds(1));
  EXPECT_THAT(proxy.Writes(), SizeIs(writes));
}

TEST_P(RightsTest, ChangingOnlyTagsAndThenOnlyThePasswordKeepsTheOther) {
  AddRabbit("allow: {tags: [monitoring]}");
  ApplySecret("pw", {{"password", "first"}});
  ApplyUser("app", "{user: app, passwordSecretKeyRef: {name: pw}}");
  const Issued first = AwaitIssued("app");

  Patch("AMQPUser", "app", "spec: {tags: [monitoring]}");
  AwaitReady("AMQPUser", "app");
  EXPECT_THAT(RightsOf("app")["tags"], ElementsAre("monitoring"));
  EXPECT_TRUE(rabbit().CanLogIn("app", "first"));

  ApplySecret("pw", {{"password", "second"}});
  AwaitIssued("app", first.secret);
  EXPECT_THAT(RightsOf("app")["tags"], ElementsAre("monitoring"));
  EXPECT_TRUE(rabbit().CanLogIn("app", "second"));
}

TEST_P(RightsTest, ASuppliedPasswordFollowsItsSecretAndItsReference) {
  // No check falls within this test, so only a watch can bring the changes about.
  AddRabbit("checkInterval: 1h");
  AwaitReady("AMQPServer", "rabbit");
  ApplyUser("app", "{user: app, passwordSecretKeyRef: {name: pw, key: it}}");
  EXPECT_THAT(AwaitReason("AMQPUser", "app", "SecretNotFound"), HasSubstr("/pw"));
  ApplySecret("pw", {{"other", "x"}});
  EXPECT_THAT(AwaitReason("AMQPUser", "app", "SecretKeyNotFound"), HasSubstr("key it"));

  ApplySecret("pw", {{"it", "first"}});
  const Issued first = AwaitIssued("app");
  ApplySecret("pw", {{"it", "second"}});
  const Issued second = AwaitIssued("app", first.secret);
  EXPECT_EQ(second.password, "second");
  EXPECT_TRUE(CanLogIn(second));
  EXPECT_FALSE(CanLogIn(first));

  // Immutable, under a fixed name: what other operators leave behind.
  Apply(
      "{apiVersion: v1, kind: Secret, metadata: {name: fixed}, immutable: true, "
      "stringData: {it: third}}");
  Patch("AMQPUser", "app", "spec: {passwordSecretKeyRef: {name: fixed}}");
  const Issued third = AwaitIssued("app", second.secret);
  EXPECT_EQ(third.username, "app");
  EXPECT_TRUE(rabbit().CanLogIn("app", "third"));
  Eventually("the outdated Secrets go", [&] { return Credentials() == Args{third.secret}; });

  Rotate("app", "now");
  AwaitReason("AMQPUser", "app", "RotationRefused");
  EXPECT_THAT(rabbit().Users(), ElementsAre("app"));
}

TEST_P(RightsTest, AwkwardCharactersReachTheBrokerAndClientsExactly) {
  const std::string username = "a/b c+d%2Fé@:?#";
  const std::string vhost = "v/w x+y%41ü?#";
  const std::string exchange = "e/x %é";
  AddRabbit();
  ApplySecret("pw", {{"password", "p@ss/:,?#%41+ \"\\é\n"}});
  Json spec = Yaml("{passwordSecretKeyRef: {name: pw}, limits: {channels: 9}, vhosts: [{}]}");
  spec["user"] = username;
  spec["vhosts"][0] = {{"name", vhost},
                       {"permissions", {{"read", "é"}}},
                       {"topicPermissions", {{{"exchange", exchange}, {"read", "ü"}}}}};
  ApplyUserIn(*this, "app", spec);
  const Issued app = AwaitIssued("app");

  EXPECT_THAT(rabbit().Users(), ElementsAre(username));
  EXPECT_EQ(RightsOf(username), (Json{{vhost, {"", "", "é"}},
                                      {vhost + " " + exchange, Json::array({"", "ü"})},
                                      {"max-channels", 9}}));
  RunPod("by-transport-url", app.secret);
  ApplySecret("only-uri", {{"uri", SecretData(app.secret)["uri"]}, {"username", username}});
  RunPod("by-uri", "only-uri");
  EXPECT_THAT(start().Logins("login"), SizeIs(2));
  EXPECT_THAT(start().Logins("refused"), IsEmpty());

  spec["vhosts"][0].erase("topicPermissions");
  spec.erase("limits");
  ApplyUserIn(*this, "app", spec);
  AwaitReady("AMQPUser", "app");
  EXPECT_EQ(RightsOf(username), (Json{{vhost, {"", "", "é"}}}));
  EXPECT_THAT(Events("Repaired"), IsEmpty());
}

TEST_P(RightsTest, ChangesByHandAreUndoneAndOnlyThoseAreWritten) {
  HttpProxy proxy(rabbit().management_url);
  AddRabbitBehind(proxy, "allow: {tags: ['*']}");
  ApplyUser("app", kManyRights);
  ApplyUser("bystander");
  const Issued app = AwaitIssued("app");
  AwaitIssued("bystander");
  const Json user = rabbit().Get("users/app");

  const auto expect_undone = [&](const std::string& path, const Json& body) {
    const size_t before = proxy.Writes().size();
    body.is_null() ? rabbit().Delete(path) : rabbit().Put(path, body);
    Eventually(path + " is put right", [&] {
      return proxy.Writes().size() > before && RightsOf("app") == many_rights_ &&
             CanLogIn(app, "nova");
    });
    EXPECT_THAT(proxy.Writes(), SizeIs(before + 1)) << path;
  };
  expect_undone("users/app", {{"password", "other"}, {"tags", user["tags"]}});
  expect_undone("users/app", {{"password", app.password}, {"tags", "administrator"}});
  expect_undone("permissions/%2F/app", {{"configure", ""}, {"write", ""}, {"read", ".*"}});
  expect_undone("topic-permissions/nova/app/one", nullptr);
  expect_undone("user-limits/app/max-channels", {{"value", 1}});
  Eventually("each repair is reported", [&] { return Events("Repaired").size() == 5; });
  EXPECT_THAT(Events("Repaired"), Contains(HasSubstr("/app (password)")));
}

TEST_P(RightsTest, AnEmptiedBrokerGetsEverythingBackAndNoPodRestarts) {
  AddRabbit("allow: {tags: ['*']}");
  ApplyUser("app", kManyRights);
  const Issued old = AwaitIssued("app");
  RunPod("stuck", old.secret);
  Patch("AMQPUser", "app",
        "spec: {user: renamed, vhosts: [{name: third}], tags: null, limits: null}");
  const Issued renamed = AwaitIssued("app", old.secret);
  RunPod("moved", renamed.secret);
  const std::vector<Json> pods = List("Pod");

  sandbox().Kill(process());
  AwaitReason("AMQPUser", "app", "Unreachable");
  EXPECT_EQ(StringAt(Get("AMQPUser", "app"), "status", "secretName"), renamed.secret);
  sandbox().WipeBroker(process());

  EXPECT_EQ(AwaitIssued("app").secret, renamed.secret);
  Eventually("both pods are back", [&] { return rabbit().ConnectedUsers().size() == 2; });
  EXPECT_EQ(RightsOf("app"), many_rights_) << "a retiring user keeps its grants";
  EXPECT_EQ(RightsOf("renamed"), Yaml("third: ['.*', '.*', '.*']"));
  for (const Json& pod : pods) EXPECT_EQ(UidOf(Get("Pod", NameOf(pod))), UidOf(pod));
  EXPECT_THAT(Credentials(), UnorderedElementsAre(old.secret, renamed.secret));
}

TEST_P(RightsTest, AUserWhoseClientsFillItsConnectionLimitStaysReady) {
  AddRabbit();
  ApplyUser("app", "{user: app, limits: {connections: 1}}");
  const Issued app = AwaitIssued("app");
  const auto client = Connect(app.username, app.password);
  Eventually("the limit is full", [&] { return !CanLogIn(app); });
  const double proofs = sandbox().Metric("amqp", "lockstep_broker_logins_total");

  Patch("AMQPUser", "app", "spec: {limits: {channels: 5}}");
  AwaitReady("AMQPUser", "app");
  EXPECT_GT(sandbox().Metric("amqp", "lockstep_broker_logins_total"), proofs);
}

TEST_P(RightsTest, BadInputIsNamedAndChangesNothing) {
  HttpProxy proxy(rabbit().management_url);
  AddRabbitBehind(proxy, "allow: {tags: ['*'], adopt: ['*']}");
  ApplyUser("good", "user: good");
  const Issued good = AwaitIssued("good");
  ApplySecret("empty", {{"password", ""}});

  const std::vector<std::array<std::string, 3>> cases = {
      {"user: " + Repeated("é", 501), "InvalidUsername", "1000 bytes"},
      {"vhosts: [{name: " + Repeated("é", 128) + "}]", "InvalidVhost", "255 bytes"},
      {"vhosts: [{name: new, permissions: {read: '(a'}}]", "InvalidPermissions", "read pattern"},
      {"vhosts: [{name: new, topicPermissions: [{exchange: e, write: '*'}]}]", "InvalidPermissions",
       "topic write pattern"},
      {"passwordSecretKeyRef: {name: empty}", "InvalidPassword", "1 to 1000"},
      {"{user: admin, adopt: true}", "ManagementAccount", "admin"},
      {"copyToSecret: empty", "Conflict", "Secret empty"},
  };
  for (size_t i = 0; i < cases.size(); ++i) {
    const auto& [spec, reason, detail] = cases[i];
    const std::string name = absl::StrCat("bad-", i);
    ApplyUser(name, spec);
    EXPECT_THAT(AwaitReason("AMQPUser", name, reason), HasSubstr(detail));
    AwaitCondition("AMQPUser", name, "Stalled", "True");
  }
  Patch("AMQPUser", "good", "spec: {user: other, vhosts: [{name: /, permissions: {write: '['}}]}");
  AwaitReason("AMQPUser", "good", "InvalidPermissions");

  ExpectQuiet(absl::Seconds(1));
  EXPECT_THAT(proxy.Writes(), SizeIs(1));
  EXPECT_THAT(Credentials(), ElementsAre(good.secret));
  EXPECT_TRUE(CanLogIn(good));
  Delete("AMQPUser", "bad-0");
  AwaitGone("AMQPUser", "bad-0");
}

TEST_P(RightsTest, ASharedVhostAndItsMessageOutliveTheirUsers) {
  rabbit().Put("vhosts/shared", {{"description", "by hand"}});
  rabbit().Put("queues/shared/q", {{"durable", true}});
  const Json message =
      Yaml("{properties: {}, routing_key: q, payload: hi, payload_encoding: string}");
  ASSERT_EQ(rabbit().Call("POST", "exchanges/shared/amq.default/publish", message).status, 200);
  AddRabbit();
  for (const char* name : {"one", "two"}) {
    ApplyUser(name, absl::StrCat("{user: ", name, ", vhosts: [{name: shared}]}"));
    AwaitIssued(name);
  }

  Delete("AMQPUser", "one");
  AwaitGone("AMQPUser", "one");
  EXPECT_THAT(rabbit().Users(), ElementsAre("two"));
  Delete("AMQPUser", "two");
  AwaitGone("AMQPUser", "two");
  EXPECT_THAT(rabbit().Users(), IsEmpty());
  EXPECT_THAT(Credentials(), IsEmpty());
  EXPECT_EQ(StringAt(rabbit().Get("vhosts/shared"), "description"), "by hand");
  const Json get = Yaml("{count: 1, ackmode: ack_requeue_false, encoding: auto}");
  EXPECT_THAT(rabbit().Call("POST", "queues/shared/q/get", get).body, HasSubstr("\"hi\""));
}

}  // namespace
}  // namespace lockstep::e2e
