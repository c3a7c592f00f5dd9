// Changing an AMQPUser's serverRef, from the AMQPServer "rabbit" to others.
#include <atomic>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "lib/base/marks.h"
#include "tests/e2e/amqp_fixture/amqp_fixture.h"
#include "tests/support/yaml.h"

namespace lockstep::e2e {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::StartsWith;
using ::testing::UnorderedElementsAre;

Fault Fail(const ProxiedRequest& /*request*/) { return {.status = 500}; }

class MoveTest : public AmqpTest {
 protected:
  void SetUp() override {
    AmqpTest::SetUp();
    sandbox().AddBroker("green");
  }

  static Broker green() { return sandbox().GetBroker("green"); }
  void AddGreen(const Json& spec = Json::object()) { AddServer("green", spec, green()); }

  void Move(const std::string& name, const std::string& server) const {
    PatchObject("AMQPUser", name, {{"spec", {{"serverRef", {{"name", server}}}}}});
  }

  Json StatusOf(const std::string& name) const { return At(Get("AMQPUser", name), "status"); }

  void AwaitRetired(const std::string& name) const {
    Eventually(name + " has no old user", [&] { return Retiring(name).empty(); });
  }

  void AbandonServer(const std::string& name) {
    Delete("AMQPServer", name);
    Annotate("AMQPServer", name, marks::kAbandon, "true");
    AwaitGone("AMQPServer", name);
  }

  // A pod that never runs, and says that it uses the user "app".
  void AddAnnotatedPod(const std::string& name) const {
    Json pod = Yaml("{apiVersion: v1, kind: Pod, spec: {containers: [{name: app, image: app}]}}");
    pod["metadata"] = {{"name", name}, {"annotations", {{marks::kHolds, R"({"app": "app"})"}}}};
    Create(pod);
  }
};

TEST_F(MoveTest, TheOldUserAndItsServerStayWhileHeldAndAFailedMoveChangesNothing) {
  HttpProxy to_green(green().management_url);
  AddRabbit("allow: {tags: [monitoring]}");
  AddGreen({{"management", {{"url", to_green.url()}}}});
  ApplyUser("app", "{user: app, copyToSecret: copy, tags: [monitoring]}");
  const Issued old = AwaitIssued("app");
  RunPod("holder", old.secret);

  // As a commit that replaces one AMQPServer by the other would, with a new broker that is down.
  to_green.Intercept(Fail);
  AwaitReason("AMQPServer", "green", "BrokerError");
  Move("app", "green");
  Delete("AMQPServer", "rabbit");
  EXPECT_THAT(AwaitReason("AMQPUser", "app", "BrokerError"), HasSubstr("/green"));
  EXPECT_THAT(AwaitReason("AMQPServer", "rabbit", "HasUsers"), HasSubstr("which have moved"));
  to_green.Intercept(nullptr);
  AwaitReason("AMQPUser", "app", "NotAllowed");
  EXPECT_EQ(StatusOf("app")["secretName"], old.secret);
  EXPECT_EQ(StatusOf("app")["movingFrom"], ns() + "/rabbit");
  EXPECT_EQ(SecretData("copy"), SecretData(old.secret));
  rabbit().Delete("permissions/%2F/app");
  Eventually("the published user is repaired", [&] { return CanLogIn(old); });

  AddGreen(Yaml("allow: {tags: [monitoring]}"));
  const Issued moved = AwaitIssued("app", old.secret);
  EXPECT_THAT(moved.username, StartsWith("app-"));
  EXPECT_TRUE(green().CanLogIn(moved.username, moved.password));
  EXPECT_THAT(SecretData("copy")["uri"], HasSubstr(green().address));
  EXPECT_FALSE(StatusOf("app").contains("movingFrom"));
  AwaitHeldBy("app", "app", Contains("Pod/holder"));
  EXPECT_EQ(Retiring("app")[0]["server"], ns() + "/rabbit");
  rabbit().Delete("permissions/%2F/app");
  Eventually("the retiring user is repaired", [&] { return CanLogIn(old); });
  ExpectQuiet(absl::Seconds(1));
  EXPECT_TRUE(Exists("AMQPServer", "rabbit"));

  StopPod("holder");
  AwaitGone("AMQPServer", "rabbit");
  EXPECT_THAT(rabbit().Users(), IsEmpty());
  EXPECT_THAT(green().Users(), ElementsAre(moved.username));
  EXPECT_THAT(Credentials(), UnorderedElementsAre(moved.secret, "copy"));
  EXPECT_THAT(Events("Published"), ElementsAre(HasSubstr("serverRef changed")));
  EXPECT_THAT(start().Logins("refused"), IsEmpty());
}

TEST_F(MoveTest, ADeadOldBrokerHoldsUpOnlyItsOwnPartUntilItIsAbandoned) {
  HttpProxy to_old(rabbit().management_url);
  AddRabbitBehind(to_old);
  AddGreen();
  std::map<std::string, Issued> old;
  const Args names = {"deleted", "moved", "revoked"};
  for (const std::string& name : names) ApplyUser(name, "user: " + name);
  for (const std::string& name : names) old[name] = AwaitIssued(name);
  RunPod("holder", old["moved"].secret);

  // The old server's reconcile is left hanging, with what it read before the move.
  std::atomic<bool> hangs = false;
  to_old.Intercept([&](const ProxiedRequest& request) {
    if (request.path != "/api/users") return Fault{};
    hangs = true;
    return Fault{.delay = absl::InfiniteDuration()};
  });
  Eventually("the old broker hangs", [&] { return hangs.load(); });
  std::map<std::string, Issued> moved;
  for (const std::string& name : names) Move(name, "green");
  for (const std::string& name : names) moved[name] = AwaitIssued(name, old[name].secret);
  to_old.Intercept(Fail);
  to_old.CutConnections();
  Eventually("the entry says why it waits", [&] {
    return absl::StrContains(StringAt(Retiring("moved")[0], "message"), "HTTP 500");
  });
  EXPECT_EQ(AwaitIssued("moved").secret, moved["moved"].secret);

  Delete("AMQPUser", "deleted");
  Patch("AMQPUser", "revoked", "spec: {revoked: true}");
  for (const char* name : {"deleted", "revoked"}) {
    EXPECT_THAT(AwaitReason("AMQPUser", name, "OnFormerServer"),
                AllOf(HasSubstr("/rabbit"), HasSubstr(marks::kAbandon)));
  }
  AbandonServer("rabbit");
  AwaitGone("AMQPUser", "deleted");
  AwaitReason("AMQPUser", "revoked", "Revoked");
  EXPECT_THAT(green().Users(), ElementsAre(moved["moved"].username));
  EXPECT_THAT(Credentials(), UnorderedElementsAre(old["moved"].secret, moved["moved"].secret));

  StopPod("holder");
  AwaitRetired("moved");
  EXPECT_THAT(Credentials(), ElementsAre(moved["moved"].secret));
  EXPECT_THAT(rabbit().Users(), ElementsAre("deleted", "moved", "revoked"));
  Eventually("what remains is reported", [&] {
    return ::testing::Value(Events("Abandoned"), Contains(HasSubstr("broker user moved")));
  });
}

TEST_F(MoveTest, AMoveCanBeUndoneContinuedRevokedOrDeletedHalfway) {
  AddRabbit();
  AddGreen();
  // Its users can be written, but their logins cannot be proven.
  TcpProxy no_listener(green().address);
  no_listener.SetMode(TcpProxy::Mode::kRefuse);
  AddServer("unproven", {{"amqp", {{"hosts", {no_listener.address()}}}}}, green());
  std::map<std::string, Issued> old;
  const Args names = {"back", "deleted", "onward", "retained", "revoked"};
  for (const std::string& name : names) ApplyUser(name, "user: " + name);
  Patch("AMQPUser", "retained", "spec: {deletionPolicy: Retain}");
  for (const std::string& name : names) old[name] = AwaitIssued(name);
  for (const std::string& name : names) Move(name, "unproven");
  for (const std::string& name : names) AwaitReason("AMQPUser", name, "ConnectionLost");
  ASSERT_EQ(green().Users().size(), names.size());

  Move("back", "rabbit");
  Move("onward", "green");
  Delete("AMQPUser", "deleted");
  Delete("AMQPUser", "retained");
  Patch("AMQPUser", "revoked", "spec: {revoked: true}");
  Delete("AMQPServer", "unproven");
  EXPECT_EQ(AwaitIssued("back").secret, old["back"].secret);
  const Issued onward = AwaitIssued("onward", old["onward"].secret);
  AwaitReason("AMQPUser", "revoked", "Revoked");
  for (const char* name : {"deleted", "retained"}) AwaitGone("AMQPUser", name);
  for (const char* name : {"back", "onward"}) AwaitRetired(name);

  EXPECT_THAT(rabbit().Users(), ElementsAre("back", "retained"));
  EXPECT_THAT(green().Users(), ElementsAre(onward.username, StartsWith("retained-")));
  EXPECT_THAT(DumpJson(rabbit().Get("users/retained")["tags"]), HasSubstr("lockstep:released"));
  EXPECT_THAT(Credentials(), ElementsAre(old["back"].secret, onward.secret, StartsWith("retained-"),
                                         StartsWith("retained-")));
}

TEST_F(MoveTest, ASuppliedPasswordKeepsItsNameAndTwoServersOfOneBrokerKeepTheirUser) {
  HttpProxy same_broker(rabbit().management_url);
  AddRabbit();
  AddServer("alias", {{"management", {{"url", same_broker.url()}}}});
  AddGreen();
  ApplySecret("pw", {{"password", "supplied"}});
  ApplyUser("app", "{user: app, passwordSecretKeyRef: {name: pw}}");
  ApplyUser("generated", "user: generated");
  const Issued first = AwaitIssued("app");
  const Issued generated = AwaitIssued("generated");
  RunPod("holder", generated.secret);

  Move("app", "alias");
  Move("generated", "alias");
  const Issued second = AwaitIssued("app", first.secret);
  const Issued successor = AwaitIssued("generated", generated.secret);
  AwaitRetired("app");
  EXPECT_THAT(rabbit().Users(), ElementsAre("app", "generated", successor.username));
  EXPECT_THAT(Events("Retired"), IsEmpty());
  EXPECT_THAT(Events("Repaired"), IsEmpty());

  // Both pods name the user "app". Only the one from before the move can mean the old broker's.
  AddAnnotatedPod("before");
  Move("app", "green");
  const Issued third = AwaitIssued("app", second.secret);
  AddAnnotatedPod("after");
  EXPECT_TRUE(green().CanLogIn("app", "supplied"));
  AwaitHeldBy("app", "app", ElementsAre("Pod/before"));
  StopPod("before");
  StopPod("holder");
  AwaitUsers({successor.username});
  AwaitRetired("app");
  EXPECT_THAT(Credentials(), AllOf(Contains(third.secret), Not(Contains(second.secret))));
}

TEST_F(MoveTest, ACredentialOfVersion1MovesThoughTheGatewayDiesAfterEveryWrite) {
  AddRabbit();
  AddGreen();
  ApplyUser("app", "{user: app, copyToSecret: copy}");
  const Issued old = AwaitIssued("app");
  AwaitReady("AMQPServer", "green");
  sandbox().Kill("gateway");
  Annotate("Secret", old.secret, "lockstep.dev/server", nullptr);
  Move("app", "green");
  Delete("AMQPServer", "rabbit");

  int deaths = 0;
  for (; Exists("AMQPServer", "rabbit"); ++deaths) {
    ASSERT_LT(deaths, 30) << "the move makes no progress";
    HttpProxy api = HttpProxy::ForGateway();
    std::atomic<int> writes = 0;
    std::atomic<bool> has_landed = false;
    api.Intercept([&](const ProxiedRequest& request) {
      const bool changes_nothing = request.method == "GET" ||
                                   absl::StrContains(request.path, "dryRun") ||
                                   absl::StrContains(request.path, "/events");
      if (changes_nothing) return Fault{};
      if (++writes > 1) return Fault{.delay = absl::InfiniteDuration()};
      return Fault{.edit_reply = [&](Json&) { has_landed = true; }};
    });
    sandbox().Start("gateway", {"--kubeconfig=" + api.WriteKubeconfig()});
    Eventually("the gateway has written", [&] { return has_landed || writes > 1; });
    sandbox().Kill("gateway");
    const StringMap published = SecretData(StringAt(StatusOf("app"), "secretName"));
    const Broker broker = published.at("username") == old.username ? rabbit() : green();
    ASSERT_FALSE(broker.Get("users/" + published.at("username")).is_null());
  }
  EXPECT_GE(deaths, 8);
  sandbox().Start("gateway");
  const Issued moved = AwaitIssued("app", old.secret);
  EXPECT_THAT(rabbit().Users(), IsEmpty());
  EXPECT_THAT(green().Users(), ElementsAre(moved.username));
  EXPECT_THAT(Credentials(), UnorderedElementsAre(moved.secret, "copy"));
  EXPECT_EQ(SecretData("copy"), SecretData(moved.secret));
}

}  // namespace
}  // namespace lockstep::e2e
