// A backup of one cluster, loaded into a new one while the broker lives on.

#include "lib/base/marks.h"
#include "tests/e2e/faults_fixture/fixture.h"

namespace lockstep::e2e {
namespace {

class NewClusterTest : public FaultTest {
 protected:
  // In Velero's order, and like it without status, UIDs, owner references or a pod's node.
  std::vector<Json> Export() {
    std::vector<Json> backup;
    for (const std::string kind :
         {"ServiceAccount", "Secret", "ConfigMap", "Pod", "ReplicaSet", "AMQPServer", "AMQPUser",
          "ConfiguredDaemonSet", "Deployment", "ManifestSet", "RoleBinding"}) {
      const Json list = Json::parse(Request("GET", Path(kind)).body);
      for (Json object : list["items"]) {
        object.merge_patch(
            {{"apiVersion", list["apiVersion"]}, {"kind", kind}, {"status", nullptr}});
        for (const char* field :
             {"uid", "resourceVersion", "creationTimestamp", "generation", "ownerReferences"}) {
          object["metadata"].erase(field);
        }
        if (kind == "Pod") object["spec"].erase("nodeName");
        // The one step that a restore needs.
        if (kind == "AMQPServer") {
          object["spec"]["ownerId"] = Get(kind, NameOf(object))["status"]["ownerId"];
        }
        backup.push_back(std::move(object));
      }
    }
    return backup;
  }

  std::map<std::string, Json> SecretsByName() {
    std::map<std::string, Json> data;
    for (const Json& secret : List("Secret")) data[NameOf(secret)] = At(secret, "data");
    // It notes that the owner references were put back.
    data.at("lockstep-manifestset-api").erase("record");
    return data;
  }

  void AwaitPodsHolding(const std::string& pattern) {
    Eventually("the pods hold their users", [&] {
      const std::vector<std::string> users = HeldUsers(Survey(ns())[ns()]);
      return users.size() == 3 &&
             ::testing::Matches(::testing::Each(::testing::ContainsRegex(pattern)))(users);
    });
    ExpectRest();
  }

  void RotateAll(const std::string& token) {
    Annotate("ConfiguredDaemonSet", "agent", marks::kRotate, token);
    Annotate("AMQPUser", "api", marks::kRotate, token);
  }
};

TEST_F(NewClusterTest, ARestoreKeepsEveryCredentialAndTheyCanStillBeRetired) {
  AddNodes(2, kCompute);
  DeclareServer(*this, {broker()}, broker().management_url, "1s");
  DeclareAgent(*this);
  DeclareDeployer(*this);
  DeclareApiUser(*this);
  DeclareApi(*this);
  AwaitPodsHolding(".");
  // Rotated usernames cannot be worked out from the spec.
  RotateAll("1");
  AwaitPodsHolding("(node-.|api)-.+");

  const std::vector<Json> backup = Export();
  const std::map<std::string, Json> secrets = SecretsByName();
  const std::vector<std::string> pods = Names("Pod");
  const std::set<std::string> users = broker().Users();
  const std::string old_cluster = UidOf(Get("Namespace", "kube-system"));
  ExpectRulesHeld();

  sandbox().WipeKubernetes();
  ASSERT_NE(UidOf(Get("Namespace", "kube-system")), old_cluster);
  Create({{"apiVersion", "v1"}, {"kind", "Namespace"}, {"metadata", {{"name", ns()}}}});
  StartChecker();
  AddNodes(2, kCompute);
  const Mark restore;
  const auto broker_writes = [] {
    return sandbox().Metric("amqp", "lockstep_broker_requests_total", R"(method="PUT")");
  };
  const double writes_before = broker_writes();
  // The gateway is running, and sees each object arrive.
  for (const Json& object : backup) {
    const int status = Request("POST", Path(StringAt(object, "kind")), DumpJson(object)).status;
    ASSERT_THAT(status, ::testing::AnyOf(201, 409)) << NameOf(object);
  }
  AwaitPodsHolding(".");

  EXPECT_EQ(SecretsByName(), secrets);
  EXPECT_EQ(Names("Pod"), pods);
  EXPECT_EQ(broker().Users(), users);
  EXPECT_EQ(broker_writes(), writes_before);
  for (const Write& write : restore.GatewayWrites()) EXPECT_NE(write.verb, "delete") << write;

  RotateAll("2");
  Eventually("the restored users are retired", [&] {
    return std::ranges::count_if(broker().Users(), [&](const std::string& user) {
             return users.contains(user);
           }) == 1;
  });
  AwaitSettled();
}

}  // namespace
}  // namespace lockstep::e2e
