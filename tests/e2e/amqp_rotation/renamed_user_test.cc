// A whole fleet changes its username scheme while it runs.
#include "absl/strings/str_cat.h"
#include "tests/e2e/amqp_fixture/amqp_fixture.h"

namespace lockstep::e2e {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;

class RenamedUserTest : public EachRabbitTest {
 protected:
  RenamedUserTest() : EachRabbitTest({"controller-manager", "scheduler", "naming", "nodes"}) {}

  static std::string ConfigOf(const Json& pod) {
    return StringAt(At(pod, "spec", "volumes").at(0), "secret", "secretName");
  }
};
ON_EACH_RABBIT(RenamedUserTest);

TEST_P(RenamedUserTest, EveryPodEndsOnTheNewNameAndNoLoginIsRefused) {
  const Args nodes = AddNodes(3);
  AddRabbit();
  Apply(R"(
apiVersion: lockstep.dev/v1
kind: ConfiguredDaemonSet
metadata: {name: compute}
spec:
  template:
    metadata: {annotations: {sandbox.lockstep.dev/reconnect: "true"}}
    spec:
      containers: [{name: agent, image: agent, volumeMounts: [{name: config, mountPath: /etc/a}]}]
      volumes: [{name: config, secret: {secretName: config}}]
  amqpUser: {serverRef: {name: rabbit}, user: "old-{{ node.name }}"}
  configs: [{name: config, files: {a.conf: "transport_url = {{ amqp.transport_url }}\n"}}])");
  Eventually("all pods are ready", [&] { return ReadyPods().size() == nodes.size(); });
  Eventually("they keep reconnecting",
             [&] { return start().Logins("login").size() > 4 * nodes.size(); });

  sandbox().Stop("gateway");
  // The last in line, so that it runs for the longest without its config.
  Delete("Secret", ConfigOf(PodsByNode().at(nodes.back())));
  Patch("ConfiguredDaemonSet", "compute", "spec: {amqpUser: {user: 'new-{{ node.name }}'}}");
  sandbox().Start("gateway");

  std::set<std::string> renamed;
  for (const std::string& node : nodes) renamed.insert("new-" + node);
  AwaitUsers(renamed);
  AwaitReady("ConfiguredDaemonSet", "compute");
  const std::map<std::string, Json> pods = PodsByNode();
  ASSERT_EQ(pods.size(), nodes.size());
  for (const auto& [node, pod] : pods) {
    EXPECT_THAT(SecretData(ConfigOf(pod))["a.conf"], HasSubstr(absl::StrCat("//new-", node, ":")));
  }
  std::map<std::string, std::string> last_user;
  for (const Login& login : start().Logins("login")) last_user[login.node] = login.user;
  for (const std::string& node : nodes) EXPECT_EQ(last_user[node], "new-" + node);
  EXPECT_THAT(start().Logins("refused"), IsEmpty());
  EXPECT_THAT(start().Logins("dropped"), IsEmpty());
  ExpectQuiet(absl::Seconds(2));
  EXPECT_EQ(Credentials().size(), nodes.size());
}

}  // namespace
}  // namespace lockstep::e2e
