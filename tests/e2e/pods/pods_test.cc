// The chart and the images on a real kubelet, with two replicas of everything and the chart's own
// rights. `make test-pods` runs this inside deploy/local/isolate. The tests share one install.
#include <iostream>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tests/e2e/harness/fixture.h"

namespace lockstep::e2e {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::SizeIs;

constexpr const char* kChart = "deploy/helm/lockstep";
constexpr const char* kSet = "nova-compute";
constexpr const char* kListNodes = "lockstep.nodes.v1.Inventory/ListNodes";
constexpr absl::Duration kSlow = absl::Minutes(6);
const Args kParts = {"gateway", "naming", "amqp", "nodes"};
const Args kServices = {"naming", "amqp", "nodes"};
const Cluster kSystem("lockstep-system");
const Cluster kWork("default");

Output AsAdmin(const Args& command, const std::string& input = "") {
  const std::string kubeconfig = StringAt(Sandbox::Get().State(), "kubeconfig");
  return Child(command, {.input = input, .env = {{"KUBECONFIG", kubeconfig}}}).Wait(kSlow);
}

std::string Helm(Args args) {
  args.insert(args.begin(), "helm");
  args.insert(args.end(), {"lockstep", kChart, "--namespace", kSystem.ns(), "--values=-"});
  return AsAdmin(args, R"(
image: {pullPolicy: Never}
tls: {clients: [{name: report, services: [nodes]}]})")
      .Checked();
}

std::vector<Json> Replicas(const std::string& part) {
  return kSystem.ReadyPods("app.kubernetes.io/component=" + part);
}

void AwaitReplicas(const std::string& part) {
  AsAdmin({"kubectl", "rollout", "status", "--timeout=5m", "-n", kSystem.ns(),
           "deployment/lockstep-" + part})
      .Checked();
}

bool HasServedACall(const Json& pod) {
  const absl::StatusOr<http::Response> response = http::Client().Send(
      {}, {.url = absl::StrCat("http://", StringAt(pod, "status", "podIP"), ":9090/metrics")});
  return response.ok() &&
         absl::StrContains(response->body, R"(lockstep_rpc_served_total{code="OK")");
}

std::string Leader() {
  const std::string holder =
      StringAt(kSystem.Get("Lease", "lockstep-gateway"), "spec", "holderIdentity");
  return holder.substr(0, holder.find('_'));
}

// examples/compute.yaml with a real agent. Its container borrows Python from the host, which
// spares building an image of it.
Json RealSet() {
  Json set = kWork.Parse(ReadText("examples/compute.yaml")).front();
  Json& pod = set["spec"]["template"]["spec"];
  Json& agent = pod["containers"][0];
  agent["image"] = "localhost/busybox:local";
  agent["command"] = {fs::canonical(".tools/env/bin/python"), "-c",
                      ReadText("tests/e2e/pods/agent.py")};
  agent["readinessProbe"] = {{"exec", {{"command", {"busybox", "test", "-e", "/dev/shm/ready"}}}},
                             {"periodSeconds", 1},
                             {"timeoutSeconds", 10}};
  for (const fs::path& path : {fs::canonical(".tools/env"), fs::path("/lib"), fs::path("/lib64")}) {
    if (!exists(path)) continue;
    const std::string name = path.filename();
    pod["volumes"].push_back({{"name", name}, {"hostPath", {{"path", path}}}});
    agent["volumeMounts"].push_back({{"name", name}, {"mountPath", path}, {"readOnly", true}});
  }
  return set;
}

void AwaitAgent(int workers) {
  Eventually(absl::StrCat("a connected agent has read workers = ", workers), [&] {
    const std::vector<Json> pods = kWork.ReadyPods("lockstep.dev/set");
    return pods.size() == 1 && IsReady(kWork.Get("ConfiguredDaemonSet", kSet)) &&
           AsAdmin({"kubectl", "logs", NameOf(pods[0])}).out ==
               absl::StrCat("workers ", workers, "\n");
  });
}

// Makes work for the gateway and the services, and waits until it is done.
void RollAgent() {
  static int workers = 100;
  kWork.Patch("ConfiguredDaemonSet", kSet,
              absl::StrCat("spec: {values: {workers: ", ++workers, "}}"));
  AwaitAgent(workers);
}

void Install() {
  if (!fs::exists("/run/lockstep-real-node")) throw Failure("run this through `make test-pods`");
  Sandbox::Get().Ensure({"controller-manager", "scheduler", "kube-proxy", "dns", "rabbitmq"});
  for (const std::string& part : kParts) {
    RunCommand(
        {"ctr", "--namespace=k8s.io", "images", "import", "dist/images/lockstep-" + part + ".tar"})
        .Checked();
  }
  kWork.Apply(R"({apiVersion: v1, kind: Namespace, metadata: {name: lockstep-system,
                  labels: {pod-security.kubernetes.io/enforce: restricted}}})");
  Helm({"install", "--wait", "--timeout=5m"});
  kWork.Label("Node", "real-node", "role", "compute");
  kWork.Apply(ReadText(StringAt(Sandbox::Get().State(), "example_server")));
  kWork.Patch("AMQPServer", "rabbit", "spec: {checkInterval: 1s}");
  kWork.ApplyObject(RealSet());
  AwaitAgent(4);
}

// Another program, with the certificate that tls.clients gave it.
class ReportClient {
 public:
  ReportClient() {
    for (const auto& [name, content] : kSystem.SecretData("lockstep-client-report-tls")) {
      WriteFile(files_ / name, content);
    }
  }

  Output Call(const std::string& part, const std::string& method,
              bool with_certificate = true) const {
    Args command = {"grpcurl", "-cacert", files_ / "ca.crt", "-authority",
                    "lockstep-" + part + ".lockstep-system.svc"};
    if (with_certificate) {
      command.insert(command.end(), {"-cert", files_ / "tls.crt", "-key", files_ / "tls.key"});
    }
    command.insert(command.end(),
                   {StringAt(Replicas(part).at(0), "status", "podIP") + ":50051", method});
    return RunCommand(command);
  }

 private:
  const fs::path files_ = NewFolder();
};

class PodsTest : public ::testing::Test {
 protected:
  void SetUp() override {
    static bool tried = false;
    static bool installed = false;
    if (!std::exchange(tried, true)) {
      Install();
      installed = true;
    }
    ASSERT_TRUE(installed) << "the install failed";
  }

  void TearDown() override {
    static bool explained = false;
    if (!HasFailure() || std::exchange(explained, true)) return;
    std::cerr << AsAdmin(
                     {"kubectl", "get", "-A", "pods,amqpservers,amqpusers,configureddaemonsets"})
              << AsAdmin({"kubectl", "events", "-A", "--types=Warning"})
              << AsAdmin({"kubectl", "logs", "-n", kSystem.ns(), "--prefix", "--tail=15",
                          "--selector=app.kubernetes.io/name=lockstep"});
  }

  static Broker broker() { return Sandbox::Get().GetBroker(); }
};

TEST_F(PodsTest, RealContainerLogsInWithItsOwnUser) {
  for (const std::string& part : kParts) EXPECT_THAT(Replicas(part), SizeIs(2)) << part;
  EXPECT_THAT(broker().Users(), ElementsAre("compute-real-node"));
  EXPECT_TRUE(broker().ConnectedUsers().contains("compute-real-node"));
}

TEST_F(PodsTest, RotationMovesTheContainerAndRetiresTheOldUser) {
  const std::set<std::string> before = broker().Users();
  kWork.Annotate("ConfiguredDaemonSet", kSet, "lockstep.dev/rotate", "1");
  Eventually("only a new user is left, and connected", [&] {
    const std::set<std::string> users = broker().Users();
    return users.size() == 1 && users != before &&
           broker().ConnectedUsers().contains(*users.begin());
  });
}

TEST_F(PodsTest, ServicesRefuseCallersWithoutTheRightCertificate) {
  const ReportClient client;
  Eventually("the client reads the inventory", [&] {
    return absl::StrContains(client.Call("nodes", kListNodes).Checked(), "real-node");
  });
  EXPECT_NE(client.Call("nodes", kListNodes, /*with_certificate=*/false).exit_code, 0);
  EXPECT_THAT(client.Call("nodes", "lockstep.nodes.v1.Inventory/Feed").err,
              HasSubstr("PermissionDenied"));
  EXPECT_THAT(client.Call("amqp", "lockstep.amqp.v1.Identities/CheckBroker").err,
              HasSubstr("PermissionDenied"));
}

TEST_F(PodsTest, AnotherGatewayLeadsWhenTheLeadersPodIsDeleted) {
  const std::string leader = Leader();
  kSystem.Delete("Pod", leader);
  Eventually("another leads", [&] { return !Leader().empty() && Leader() != leader; });
  RollAgent();
}

TEST_F(PodsTest, RenderingAndApplyingTheChartAgainChangesNothing) {
  const auto state = [] {
    return AsAdmin({"kubectl", "get", "-n", kSystem.ns(), "deployments,secrets",
                    "--selector=app.kubernetes.io/name=lockstep",
                    "-o=jsonpath={range .items[*]}{.spec}{.data}{end}"})
        .Checked();
  };
  const std::string before = state();
  kSystem.Apply(Helm({"template"}));
  Helm({"upgrade", "--wait", "--wait-for-jobs"});
  EXPECT_TRUE(state() == before);
}

TEST_F(PodsTest, DocumentedUpgradeWithANewAuthorityRestartsNothing) {
  const auto containers = [] {
    std::set<std::string> ids;
    for (const Json& pod : Cluster("").ReadyPods("!job-name")) {
      ids.insert(StringAt(pod["status"]["containerStatuses"][0], "containerID"));
    }
    return ids;
  };
  AwaitReplicas("gateway");
  const std::set<std::string> before = containers();
  const std::string authority = kSystem.SecretData("lockstep-ca")["ca.crt"];
  AsAdmin(
      {"kubectl", "apply", "--server-side", "--force-conflicts", "-f", "deploy/helm/lockstep/crds"})
      .Checked();
  AsAdmin(
      {"kubectl", "patch", "secret", "lockstep-ca", "-n", kSystem.ns(), "-p", R"({"data": null})"})
      .Checked();
  Helm({"upgrade", "--reset-then-reuse-values", "--wait", "--wait-for-jobs"});
  ASSERT_NE(kSystem.SecretData("lockstep-ca")["ca.crt"], authority);

  const ReportClient client;
  Eventually("a client of the new authority reads the inventory", [&] {
    return absl::StrContains(client.Call("nodes", kListNodes).Checked(), "real-node");
  });
  EXPECT_EQ(containers(), before);
  RollAgent();
}

TEST_F(PodsTest, NewReplicasTakeCalls) {
  std::set<std::string> old;
  for (const std::string& part : kServices) {
    for (const Json& pod : Replicas(part)) old.insert(NameOf(pod));
    kSystem.Patch("Deployment", "lockstep-" + part, "spec: {replicas: 3}");
  }
  for (const std::string& part : kServices) {
    AwaitReplicas(part);
    std::vector<Json> added = Replicas(part);
    std::erase_if(added, [&](const Json& pod) { return old.contains(NameOf(pod)); });
    ASSERT_THAT(added, SizeIs(1));
    Eventually("the new " + part + " replica has served a call", [&] {
      if (HasServedACall(added[0])) return true;
      RollAgent();
      return false;
    });
  }
}

TEST_F(PodsTest, WorkGoesOnThroughARollingRestartOfEverything) {
  AsAdmin({"kubectl", "rollout", "restart", "deployments", "-n", kSystem.ns()}).Checked();
  RollAgent();
  for (const std::string& part : kParts) AwaitReplicas(part);
  RollAgent();
}

// Why Lockstep never reuses a name for new content. docs/operations.md reports the result.
TEST_F(PodsTest, KubeletServesAReplacedImmutableSecretStaleWhileAPodHoldsItsName) {
  const auto create_secret = [](const std::string& name, const std::string& word) {
    kWork.Apply(absl::StrFormat(R"({apiVersion: v1, kind: Secret, metadata: {name: %s},
      immutable: true, stringData: {word: %s}})",
                                name, word));
  };
  const auto word_seen_by = [](const std::string& pod, const std::string& secret) {
    kWork.Apply(absl::StrFormat(R"({apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {
      terminationGracePeriodSeconds: 0, volumes: [{name: s, secret: {secretName: %s}}],
      containers: [{name: c, image: "localhost/busybox:local",
                    volumeMounts: [{name: s, mountPath: /s}]}]}})",
                                pod, secret));
    Eventually(pod + " runs", [&] { return IsReady(kWork.Get("Pod", pod)); });
    return AsAdmin({"kubectl", "exec", pod, "--", "busybox", "cat", "/s/word"}).Checked();
  };
  create_secret("fixed", "old");
  EXPECT_EQ(word_seen_by("first", "fixed"), "old");
  EXPECT_EQ(word_seen_by("second", "fixed"), "old");

  kWork.Delete("Secret", "fixed");
  create_secret("fixed", "new");
  create_secret("renamed", "new");
  kWork.Delete("Pod", "second");
  EXPECT_EQ(word_seen_by("restarted", "fixed"), "old");
  EXPECT_EQ(word_seen_by("versioned", "renamed"), "new");
}

TEST_F(PodsTest, DocumentedUninstallLeavesNoBrokerUser) {
  for (const char* kinds : {"manifestsets,configureddaemonsets", "amqpusers", "amqpservers"}) {
    AsAdmin({"kubectl", "delete", kinds, "--all", "--all-namespaces", "--timeout=2m"}).Checked();
  }
  AsAdmin({"helm", "uninstall", "lockstep", "--namespace", kSystem.ns()}).Checked();
  EXPECT_THAT(broker().Users(), ElementsAre());
  EXPECT_THAT(kWork.List("Pod", "lockstep.dev/set"), ElementsAre());
  EXPECT_THAT(kSystem.Names("Secret"), ElementsAre());
}

}  // namespace
}  // namespace lockstep::e2e
