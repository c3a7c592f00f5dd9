#include "tests/e2e/amqp_fixture/amqp_fixture.h"

#include "lib/base/marks.h"
#include "lib/base/text.h"
#include "tests/support/yaml.h"

namespace lockstep::e2e {
namespace {

constexpr const char* kStayConnected = R"(
import amqp, json, sys
with amqp.Connection(**json.load(sys.stdin)) as connection:
    print("in", flush=True)
    while True:
        connection.drain_events()
)";

std::vector<std::string> WithBasics(std::vector<std::string> processes) {
  processes.insert(processes.end(), {"apiserver", "simulator", "rabbitmq", "amqp", "gateway"});
  return processes;
}

}  // namespace

AmqpTest::AmqpTest(std::vector<std::string> more_processes)
    : E2eTest(WithBasics(std::move(more_processes))) {}

void AmqpTest::AddRabbit(std::string_view spec) { AddServer("rabbit", Yaml(spec), rabbit()); }

void AmqpTest::AddRabbitBehind(const HttpProxy& proxy, std::string_view spec) {
  Json merged = Yaml(spec);
  merged["management"]["url"] = proxy.url();
  AddServer("rabbit", merged, rabbit());
}

void AmqpTest::ApplyUser(const std::string& name, std::string_view spec) const {
  ApplyUserIn(*this, name, Yaml(spec));
}

void AmqpTest::ApplyUserIn(const Cluster& cluster, const std::string& name, Json spec) {
  if (!spec.contains("serverRef")) spec["serverRef"]["name"] = "rabbit";
  cluster.ApplyObject({{"apiVersion", marks::kApiVersion},
                       {"kind", "AMQPUser"},
                       {"metadata", {{"name", name}}},
                       {"spec", spec}});
}

void AmqpTest::ApplySecret(const std::string& name, const StringMap& data) const {
  ApplyObject({{"apiVersion", "v1"},
               {"kind", "Secret"},
               {"metadata", {{"name", name}}},
               {"stringData", data}});
}

void AmqpTest::Rotate(const std::string& name, const std::string& token) const {
  Annotate("AMQPUser", name, marks::kRotate, token);
}

Issued AmqpTest::AwaitIssued(const std::string& name, std::string_view replaced) {
  Issued issued;
  Eventually(name + " publishes a credential", [&] {
    const Json user = AwaitReady("AMQPUser", name);
    issued.secret = StringAt(user, "status", "secretName");
    issued.username = StringAt(user, "status", "username");
    if (issued.secret == replaced) return false;
    issued.password = SecretData(issued.secret)["password"];
    return true;
  });
  return issued;
}

Json AmqpTest::Retiring(const std::string& name) const {
  return At(Get("AMQPUser", name), "status", "retiring");
}

void AmqpTest::AwaitHeldBy(const std::string& name, const std::string& username,
                           const ::testing::Matcher<std::vector<std::string>>& holders) const {
  Eventually("status shows what holds " + username, [&] {
    return std::ranges::any_of(Retiring(name), [&](const Json& entry) {
      return entry["username"] == username && holders.Matches(AsStrings(entry["heldBy"]));
    });
  });
}

void AmqpTest::AwaitUsers(const std::set<std::string>& usernames) const {
  const Broker target = rabbit();
  Eventually("the broker has exactly " + DumpJson(usernames),
             [&] { return target.Users() == usernames; });
}

std::vector<std::string> AmqpTest::Credentials() const {
  std::vector<std::string> names;
  for (const Json& secret : List("Secret")) {
    if (StringAt(secret, "metadata", "annotations", marks::kOwner).starts_with("AMQPUser/")) {
      names.push_back(NameOf(secret));
    }
  }
  return names;
}

std::vector<std::string> AmqpTest::Events(std::string_view reason) const {
  std::vector<std::string> messages;
  for (const Json& event : List("Event")) {
    if (StringAt(event, "reason") == reason) messages.push_back(StringAt(event, "message"));
  }
  return messages;
}

void AmqpTest::RunPod(const std::string& name, const std::string& secret, bool reconnects) {
  if (!std::exchange(has_node_, true)) AddNode("host");
  Json pod = Yaml(R"(
apiVersion: v1
kind: Pod
spec:
  nodeName: host
  containers: [{name: app, image: app, volumeMounts: [{name: amqp, mountPath: /amqp}]}]
  volumes: [{name: amqp}])");
  pod["metadata"] = {{"name", name},
                     {"annotations", {{kPodReconnects, reconnects ? "true" : "false"}}}};
  pod["spec"]["volumes"][0]["secret"]["secretName"] = secret;
  Create(pod);
  AwaitReady("Pod", name);
  const std::string username = SecretData(secret)["username"];
  if (reconnects) return;
  Eventually(name + " is connected", [&] { return rabbit().ConnectedUsers().contains(username); });
}

void AmqpTest::StopPod(const std::string& name) {
  Delete("Pod", name);
  AwaitGone("Pod", name);
}

std::unique_ptr<Child> AmqpTest::Connect(const std::string& username, const std::string& password,
                                         const std::string& vhost) const {
  const Broker target = rabbit();
  const Json login = {{"host", target.address},
                      {"userid", username},
                      {"password", password},
                      {"virtual_host", vhost}};
  auto client = std::make_unique<Child>(Args{"python", "-c", kStayConnected},
                                        CommandOptions{.input = DumpJson(login)});
  // The broker's list alone could still show Lockstep's own proof of the login.
  Eventually(username + " is connected", [&] {
    return client->Peek().out == "in\n" && target.ConnectedUsers().contains(username);
  });
  return client;
}

bool AmqpTest::CanLogIn(const Issued& issued, const std::string& vhost) const {
  return rabbit().CanLogIn(issued.username, issued.password, vhost);
}

void AmqpTest::AddForeignUser(const std::string& username, const std::string& password) const {
  rabbit().Put("users/" + UrlEncode(username), {{"password", password}, {"tags", ""}});
  rabbit().Put("permissions/%2F/" + UrlEncode(username),
               {{"configure", ".*"}, {"write", ".*"}, {"read", ".*"}});
}

void EachRabbitTest::SetUp() {
  AmqpTest::SetUp();
  if (process() != "rabbitmq") sandbox().AddBroker(process(), {.version = GetParam()});
}

std::string EachRabbitTest::process() const {
  return std::string_view(GetParam()) == "4.2" ? "rabbitmq" : "old";
}

}  // namespace lockstep::e2e
