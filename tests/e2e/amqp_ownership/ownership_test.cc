// Whose a broker user is, and who may ask for what.
#include "absl/strings/str_cat.h"
#include "lib/base/marks.h"
#include "tests/e2e/amqp_fixture/amqp_fixture.h"
#include "tests/support/yaml.h"

namespace lockstep::e2e {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAre;

using ForeignUserTest = EachRabbitTest;
ON_EACH_RABBIT(ForeignUserTest);

TEST_P(ForeignUserTest, IsAConflictAndSurvivesTheDeclarationUnchanged) {
  AddForeignUser("theirs", "pw");
  const Json before = rabbit().Get("users/theirs");
  AddRabbit();
  // Not even knowing its password makes it ours.
  ApplySecret("pw", {{"password", "pw"}});
  ApplyUser("app", "{user: theirs, passwordSecretKeyRef: {name: pw}, vhosts: [{name: new}]}");
  EXPECT_THAT(AwaitReason("AMQPUser", "app", "Conflict"), HasSubstr("adopt"));
  Patch("AMQPUser", "app", "spec: {adopt: true}");
  EXPECT_THAT(AwaitReason("AMQPUser", "app", "NotAllowed"), HasSubstr("allow.adopt"));
  Patch("AMQPUser", "app", "spec: {revoked: true}");
  AwaitReason("AMQPUser", "app", "Revoked");
  Delete("AMQPUser", "app");
  AwaitGone("AMQPUser", "app");

  EXPECT_EQ(rabbit().Get("users/theirs"), before);
  EXPECT_TRUE(rabbit().CanLogIn("theirs", "pw"));
  EXPECT_TRUE(rabbit().Get("vhosts/new").is_null());
  EXPECT_THAT(Credentials(), IsEmpty());
}

TEST_P(ForeignUserTest, IsAdoptedWithItsConnectionAndCanThenBeRotated) {
  AddForeignUser("nova", "their password");
  const std::string hash = StringAt(rabbit().Get("users/nova"), "password_hash");
  auto client = Connect("nova", "their password");
  AddRabbit("allow: {adopt: [nova]}");
  ApplySecret("pw", {{"password", "their password"}});

  ApplyUser("app", "{user: nova, adopt: true, passwordSecretKeyRef: {name: pw, key: password}}");
  const Issued adopted = AwaitIssued("app");
  EXPECT_EQ(adopted.username, "nova");
  EXPECT_EQ(StringAt(rabbit().Get("users/nova"), "password_hash"), hash);

  ApplyUser("app", "user: nova");
  EXPECT_EQ(AwaitIssued("app").secret, adopted.secret) << "dropping the reference changes nothing";
  Rotate("app", "one");
  const Issued rotated = AwaitIssued("app", adopted.secret);
  AwaitHeldBy("app", "nova", ElementsAre(HasSubstr("Connection/")));
  EXPECT_TRUE(client->Running());
  client.reset();
  AwaitUsers({rotated.username});
}

TEST_P(ForeignUserTest, ARetainedUserKeepsWorkingAndItsSuccessorTakesItBack) {
  AddRabbit();
  ApplyUser("app", "{user: app, deletionPolicy: Retain, copyToSecret: copy}");
  const Issued app = AwaitIssued("app");
  RunPod("holder", app.secret);
  Delete("AMQPUser", "app");
  AwaitGone("AMQPUser", "app");
  EXPECT_TRUE(CanLogIn(app));
  EXPECT_THAT(Credentials(), UnorderedElementsAre(app.secret, "copy"));

  ApplyUser("other", "user: app");
  EXPECT_THAT(AwaitReason("AMQPUser", "other", "Conflict"), HasSubstr("adopt"));
  ApplyUser("app", "user: app");
  EXPECT_EQ(AwaitIssued("app").secret, app.secret);
  EXPECT_THAT(start().Logins("dropped"), IsEmpty());
}

using OwnershipTest = AmqpTest;

TEST_F(OwnershipTest, OfTwoClaimsOneWinsAndKeepsTheNameWhenTheUserVanishes) {
  sandbox().Stop("gateway");
  AddRabbit("checkInterval: 1h");
  ApplyUser("a", "user: shared");
  ApplyUser("b", "user: shared");
  sandbox().Start("gateway");
  const Issued winner = AwaitIssued("a");
  EXPECT_THAT(AwaitReason("AMQPUser", "b", "Conflict"), HasSubstr(ns() + "/a"));

  // Only the loser gets a pass while the name is free.
  rabbit().Delete("users/shared");
  Patch("AMQPUser", "b", "spec: {adopt: true}");
  EXPECT_THAT(AwaitReason("AMQPUser", "b", "Conflict"), HasSubstr(ns() + "/a"));
  AddRabbit();
  Eventually("the winner is repaired", [&] { return CanLogIn(winner); });
  EXPECT_THAT(Credentials(), ElementsAre(winner.secret));

  Delete("AMQPUser", "a");
  EXPECT_NE(AwaitIssued("b").password, winner.password);
}

TEST_F(OwnershipTest, OtherNamespacesGetOnlyWhatTheServerAllows) {
  const Cluster tenant = AddNamespace("tenant");
  const auto await_tenant = [&](std::string_view reason, std::string_view detail) {
    Eventually(absl::StrCat(reason, ": ", detail), [&] {
      const Json ready = ConditionOf(tenant.Get("AMQPUser", "app"), "Ready");
      return StringAt(ready, "reason") == reason &&
             StringAt(ready, "message").find(detail) != std::string::npos;
    });
  };
  AddRabbit();
  Json spec = Yaml("{user: app, vhosts: [{name: team}], tags: [monitoring]}");
  spec["serverRef"] = {{"name", "rabbit"}, {"namespace", ns()}};
  ApplyUserIn(tenant, "app", spec);
  await_tenant("NotAllowed", "allow.namespaces");
  const std::string listed = "namespaces: [" + tenant.ns() + "]";
  AddRabbit("allow: {" + listed + ", vhosts: [other]}");
  await_tenant("NotAllowed", "allow.vhosts");
  AddRabbit("allow: {" + listed + ", vhosts: [team]}");
  await_tenant("NotAllowed", "allow.tags");
  EXPECT_THAT(rabbit().Users(), IsEmpty());
  AddRabbit("allow: {" + listed + ", vhosts: [team], tags: [monitoring]}");
  await_tenant("Ready", "Secret");

  // Taking the grant away deletes nothing, and does not keep the user from being deleted.
  AddRabbit();
  await_tenant("NotAllowed", "allow.namespaces");
  EXPECT_THAT(rabbit().Users(), ElementsAre("app"));
  tenant.Delete("AMQPUser", "app");
  AwaitUsers({});
}

TEST_F(OwnershipTest, TheSchemaRefusesWhatCanNeverWork) {
  ApplyUser("app");
  const auto refusal = [&](std::string_view spec) {
    return Refusal(absl::StrCat(
        "{apiVersion: lockstep.dev/v1, kind: AMQPUser, metadata: {name: app}, spec: ", spec, "}"));
  };
  EXPECT_THAT(refusal("{serverRef: {name: rabbit}, rotation: {every: 30d}}"),
              ::testing::AllOf(HasSubstr("rotation.every"), HasSubstr("such as 720h")));
  EXPECT_THAT(refusal("{serverRef: {name: rabbit}, rotation: {}, passwordSecretKeyRef: {name: p}}"),
              HasSubstr("cannot be rotated"));
  for (const auto& [field, why] : std::vector<std::pair<std::string, std::string>>{
           {"rotation: {every: 0s}", "at least 1s"},
           {"rotation: {every: 0.5s}", "at least 1s"},
           {"user: ..", "cannot address"},
           {"user: bulk-delete", "cannot address"},
           {"vhosts: [{name: .}]", "cannot address"},
           {"vhosts: [{name: a}, {name: a}]", "listed twice"},
           {"tags: [é]", "ASCII"},
           {"tags: ['a,b']", "ASCII"},
           {"tags: [protected]", "reserved"},
           {"tags: ['lockstep:owner:x']", "reserved"}}) {
    EXPECT_THAT(refusal("{serverRef: {name: rabbit}, " + field + "}"), HasSubstr(why));
  }
  const auto server_refusal = [&](std::string_view fields) {
    return Refusal(absl::StrCat(
        "{apiVersion: lockstep.dev/v1, kind: AMQPServer, metadata: {name: rabbit}, spec: "
        "{management: {url: 'http://127.0.0.1:1', credentialsSecretRef: {name: none}}, ",
        fields, "}}"));
  };
  EXPECT_THAT(server_refusal("amqp: {hosts: ['mq:5672']}, checkInterval: 0s"),
              HasSubstr("at least 1s"));
  for (const auto& [vhosts, why] : StringMap{{"[{name: a}, {name: a}]", "duplicate"},
                                             {"[{name: ..}]", "cannot address"},
                                             {"[{name: a, defaultQueueType: fast}]", "quorum"},
                                             {"[{name: a, limits: {queues: -1}}]", "queues"}}) {
    EXPECT_THAT(server_refusal("amqp: {hosts: ['mq:5672']}, vhosts: " + vhosts), HasSubstr(why));
  }
  EXPECT_THAT(server_refusal("amqp: {hosts: ['mq:0']}"), HasSubstr("1 to 65535"));
  EXPECT_THAT(server_refusal("amqp: {hosts: ['mq:5672', '[::1]:65536']}"), HasSubstr("1 to 65535"));
}

// Plays a backup tool: new UIDs, and no status.
class RestoreTest : public AmqpTest {
 protected:
  static Json Exported(Json object) {
    for (const char* field : {"uid", "resourceVersion", "creationTimestamp", "managedFields"}) {
      object["metadata"].erase(field);
    }
    object.erase("status");
    return object;
  }

  // Removes it without Lockstep's knowledge, and returns what a backup would hold.
  Json Lose(std::string_view kind, const std::string& name) {
    Json backup = Exported(Get(kind, name));
    Patch(kind, name, "metadata: {finalizers: null}");
    Delete(kind, name);
    return backup;
  }
};

TEST_F(RestoreTest, KeepsEveryCredentialOnceTheOldOwnerIdIsSet) {
  HttpProxy proxy(rabbit().management_url);
  AddRabbitBehind(proxy, "ownerId: old-cluster");
  ApplyUser("app", "user: app");
  const Issued first = AwaitIssued("app");
  RunPod("stuck", first.secret);
  Rotate("app", "one");
  const Issued second = AwaitIssued("app", first.secret);

  sandbox().Stop("gateway");
  const size_t writes = proxy.Writes().size();
  for (const Json& backup :
       {Lose("Secret", first.secret), Lose("Secret", second.secret), Lose("AMQPUser", "app")}) {
    Create(backup);
  }
  AddRabbitBehind(proxy);
  sandbox().Start("gateway");
  EXPECT_THAT(AwaitReason("AMQPUser", "app", "Conflict"), HasSubstr("ownerId"));

  AddRabbitBehind(proxy, "ownerId: old-cluster");
  EXPECT_EQ(AwaitIssued("app").secret, second.secret);
  AwaitHeldBy("app", first.username, ::testing::Contains("Pod/stuck"));
  EXPECT_EQ(proxy.Writes().size(), writes);
  EXPECT_THAT(Credentials(), UnorderedElementsAre(first.secret, second.secret));
}

TEST_F(RestoreTest, ARotatedUserThatIsSeenBeforeItsSecretKeepsItsCredential) {
  AddRabbit("checkInterval: 1h");
  ApplyUser("app", "user: app");
  const Issued first = AwaitIssued("app");
  Rotate("app", "one");
  const Issued second = AwaitIssued("app", first.secret);
  AwaitGone("Secret", first.secret);

  sandbox().Stop("gateway");
  const std::vector<Json> backup = {Lose("Secret", second.secret), Lose("AMQPUser", "app")};
  const StalledWatch stalled("secrets");
  sandbox().Start("gateway", {stalled.flag()});
  Eventually("its caches are filled",
             [] { return sandbox().Metric("gateway", "lockstep_amqp_server_up") == 1; });
  for (const Json& object : backup) Create(object);

  EXPECT_EQ(AwaitIssued("app").secret, second.secret);
  EXPECT_THAT(rabbit().Users(), ElementsAre(second.username));
  sandbox().Kill("gateway");
}

TEST_F(RestoreTest, WithoutItsSecretsAUserIsFoundByItsTagAndRetiredWhenIdle) {
  AddRabbit();
  ApplyUser("app", "user: app");
  const Issued first = AwaitIssued("app");
  Rotate("app", "one");
  const Issued second = AwaitIssued("app", first.secret);
  auto client = Connect(second.username, second.password);
  Eventually("only the second is left", [&] { return Credentials() == Args{second.secret}; });

  sandbox().Stop("gateway");
  Lose("Secret", second.secret);
  Create(Lose("AMQPUser", "app"));
  sandbox().Start("gateway");
  const Issued third = AwaitIssued("app");
  AwaitHeldBy("app", second.username, ElementsAre(HasSubstr("Connection/")));
  EXPECT_TRUE(CanLogIn(second));
  client.reset();
  AwaitUsers({third.username});
}

}  // namespace
}  // namespace lockstep::e2e
