// Deleting users, servers, their Secrets and their namespace, in any order.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lib/base/marks.h"
#include "tests/e2e/amqp_fixture/amqp_fixture.h"
#include "tests/support/yaml.h"

namespace lockstep::e2e {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

using DeletionTest = AmqpTest;

TEST_F(DeletionTest, WaitsForPodsAndThenForConnections) {
  AddRabbit();
  ApplyUser("app", "{user: app, copyToSecret: copy}");
  const Issued app = AwaitIssued("app");
  auto client = Connect(app.username, app.password);
  RunPod("holder", "copy");

  Delete("AMQPUser", "app");
  AwaitHeldBy("app", "app", ::testing::Contains("Pod/holder"));
  EXPECT_THAT(AwaitReason("AMQPUser", "app", "Held"), HasSubstr("Pod/holder"));
  StopPod("holder");
  AwaitHeldBy("app", "app", ElementsAre(HasSubstr("Connection/")));
  EXPECT_TRUE(CanLogIn(app));
  EXPECT_EQ(Credentials().size(), 2);

  client.reset();
  AwaitGone("AMQPUser", "app");
  EXPECT_THAT(rabbit().Users(), IsEmpty());
  EXPECT_THAT(Credentials(), IsEmpty());
}

TEST_F(DeletionTest, ItsOwnServerDoesNotHoldAUserWhosePasswordIsInTheAdminSecret) {
  AddRabbit();
  Patch("Secret", "rabbit-admin", "stringData: {app: its-password}");
  ApplyUser("app", "{user: app, passwordSecretKeyRef: {name: rabbit-admin, key: app}}");
  AwaitIssued("app");
  Delete("AMQPUser", "app");
  AwaitGone("AMQPUser", "app");
  EXPECT_THAT(rabbit().Users(), IsEmpty());
}

TEST_F(DeletionTest, EveryOrderOfAdminSecretServerAndUserEndsOrSaysWhyNot) {
  // Each order gets a server, a Secret and a user of its own, all under its name.
  std::string order = "asu";
  Args orders;
  do {
    orders.push_back(order);
    AddServer(order);
    ApplyUser(order, absl::StrCat("{user: ", order, ", serverRef: {name: ", order, "}}"));
  } while (std::ranges::next_permutation(order).found);
  for (const std::string& name : orders) AwaitIssued(name);

  for (int step = 0; step < 3; ++step) {
    for (const std::string& name : orders) {
      if (name[step] == 'a') Delete("Secret", name + "-admin");
      if (name[step] == 's') Delete("AMQPServer", name);
      if (name[step] == 'u') Delete("AMQPUser", name);
    }
    for (const std::string& name : orders) {
      const bool has_user =
          name.find('u') > static_cast<size_t>(step) || name.find('a') < name.find('u');
      if (name[step] == 'a' && has_user) AwaitReason("AMQPUser", name, "SecretNotFound");
      if (name[step] == 's' && has_user) AwaitReason("AMQPServer", name, "HasUsers");
      if (!has_user) AwaitGone("AMQPUser", name);
    }
  }
  for (const char* name : {"uas", "usa", "sua"}) AwaitGone("AMQPServer", name);
  for (const char* name : {"asu", "aus", "sau"}) {
    EXPECT_THAT(AwaitReason("AMQPUser", name, "SecretNotFound"),
                AllOf(HasSubstr("-admin"), HasSubstr(marks::kAbandon)));
  }
  EXPECT_THAT(rabbit().Users(), ElementsAre("asu", "aus", "sau"));

  // The three ways out: bring the Secret back, give up on the user, or give up on the broker.
  ApplySecret("asu-admin", {{"username", rabbit().username}, {"password", rabbit().password}});
  Annotate("AMQPUser", "aus", marks::kAbandon, "true");
  Annotate("AMQPServer", "sau", marks::kAbandon, "true");
  Eventually("all are gone",
             [&] { return Names("AMQPUser").empty() && Names("AMQPServer").empty(); });
  EXPECT_THAT(rabbit().Users(), ElementsAre("aus", "sau"));
  EXPECT_THAT(Credentials(), IsEmpty());
  Eventually("what remains is reported", [&] { return Events("Abandoned").size() == 3; });
  EXPECT_THAT(absl::StrJoin(Events("Abandoned"), "\n"),
              AllOf(HasSubstr("broker user aus"), HasSubstr("broker user sau")));
}

TEST_F(DeletionTest, AUserThatWasNeverCreatedGoesWithoutItsBroker) {
  TcpProxy dead(rabbit().address);
  dead.SetMode(TcpProxy::Mode::kRefuse);
  AddRabbit(absl::StrCat("management: {url: 'http://", dead.address(), "'}"));
  // As a set makes its children, with the finalizer already on.
  for (const char* server : {"rabbit", "missing"}) {
    Apply(absl::StrCat("{apiVersion: lockstep.dev/v1, kind: AMQPUser, metadata: {name: ", server,
                       ", finalizers: [", marks::kFinalizer,
                       "]}, spec: {serverRef: {name: ", server, "}}}"));
  }
  AwaitReason("AMQPUser", "rabbit", "ConnectionLost");
  EXPECT_THAT(AwaitReason("AMQPUser", "missing", "ServerNotFound"), HasSubstr(ns() + "/missing"));
  for (const char* name : {"rabbit", "missing"}) {
    Delete("AMQPUser", name);
    AwaitGone("AMQPUser", name);
  }
  EXPECT_THAT(Events("Abandoned"), IsEmpty());
}

TEST_F(DeletionTest, AbandoningAHeldUserLeavesItsPodWorking) {
  AddRabbit();
  ApplyUser("app", "user: app");
  const Issued app = AwaitIssued("app");
  RunPod("holder", app.secret);
  Delete("AMQPUser", "app");
  AwaitReason("AMQPUser", "app", "Held");

  Annotate("AMQPUser", "app", marks::kAbandon, "true");
  AwaitGone("AMQPUser", "app");
  EXPECT_TRUE(CanLogIn(app));
  EXPECT_THAT(Credentials(), ElementsAre(app.secret));
  Eventually("what remains is reported", [&] { return !Events("Abandoned").empty(); });
  EXPECT_THAT(Events("Abandoned"), ElementsAre(HasSubstr("Secret " + app.secret)));
}

TEST_F(DeletionTest, AProxysNotFoundIsNotTakenForAbsence) {
  HttpProxy proxy(rabbit().management_url);
  AddRabbitBehind(proxy);
  ApplyUser("app", "user: app");
  const Issued app = AwaitIssued("app");

  proxy.Intercept([](const ProxiedRequest& request) {
    return Fault{.status = request.path.starts_with("/api/users") ? 404 : 0, .body = "no route"};
  });
  Delete("AMQPUser", "app");
  EXPECT_THAT(AwaitReason("AMQPUser", "app", "BrokerRefused"), HasSubstr("404"));
  Consistently("its record stays", [&] { return Exists("Secret", app.secret); });
  proxy.Intercept(nullptr);
  AwaitGone("AMQPUser", "app");
  EXPECT_THAT(rabbit().Users(), IsEmpty());
}

class NamespaceDeletionTest : public AmqpTest {
 protected:
  NamespaceDeletionTest() : AmqpTest({"controller-manager"}) {}
};

TEST_F(NamespaceDeletionTest, CleansTheBrokerPastConnectionsAndGivesUpOnOneThatIsAway) {
  HttpProxy away(rabbit().management_url);
  AddRabbit();
  AddServer("away", {{"management", {{"url", away.url()}}}});
  ApplyUser("app", "user: app");
  ApplyUser("left", "{user: left, serverRef: {name: away}}");
  const Issued app = AwaitIssued("app");
  AwaitIssued("left");
  RunPod("holder", app.secret);
  const auto client = Connect(app.username, app.password);
  away.Intercept([](const ProxiedRequest&) { return Fault{.status = 503}; });

  Delete("Namespace", ns());
  AwaitUsers({"left"});
  Eventually(
      "the namespace is gone", [&] { return !Exists("Namespace", ns()); },
      Patience() + absl::Minutes(1));
  EXPECT_THAT(sandbox().Log("gateway"), HasSubstr("leaves behind broker user left"));
}

}  // namespace
}  // namespace lockstep::e2e
