// The other suites trust the sandbox, the simulator and the harness to show faults. These tests
// check that they do.
#include <unistd.h>

#include <csignal>

#include "tests/e2e/harness/fixture.h"
#include "tests/e2e/harness/proxy.h"

namespace lockstep::e2e {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

class SimulatorTest : public E2eTest {
 protected:
  SimulatorTest() : E2eTest({"controller-manager", "scheduler", "simulator", "rabbitmq"}) {}

  void SetUp() override {
    E2eTest::SetUp();
    AddNode("a");
  }

  static void AddUser(const std::string& password) {
    const Json all = {{"configure", ".*"}, {"write", ".*"}, {"read", ".*"}};
    broker().Put("users/u", {{"password", password}, {"tags", ""}, {"permissions", {{"/", all}}}});
  }

  void WriteConfig(const std::string& password) {
    Apply(absl::StrFormat(R"({apiVersion: v1, kind: Secret, metadata: {name: config},
      stringData: {a.conf: "[DEFAULT]\ntransport_url = rabbit://u:%s@%s/\n"}})",
                          password, broker().address));
  }

  void AddPod(const std::string& image = "agent") {
    Apply(absl::StrFormat(R"({apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {
      containers: [{name: c, image: %s}], volumes: [{name: v, secret: {secretName: config}}]}})",
                          image));
  }

  void StartConnectedPod() {
    AddUser("p@ss");
    WriteConfig("p%40ss");
    AddPod();
    AwaitReady("Pod", "p");
  }

  Json Container() { return Get("Pod", "p")["status"]["containerStatuses"][0]; }

  void AwaitPodProblem(const std::string& text) {
    Eventually("the pod reports " + text, [&] {
      return StringAt(ConditionOf(Get("Pod", "p"), "Ready"), "message").find(text) != text.npos;
    });
  }
};

TEST_F(SimulatorTest, PodIsReadyOnlyWithItsConfigAndAWorkingLogin) {
  AddPod();
  AwaitPodProblem(R"(secret "config" not found)");
  WriteConfig("pw");
  AwaitPodProblem("ACCESS_REFUSED");
  EXPECT_THAT(start().Logins("refused"), Contains(Field(&Login::user, "u")));
  EXPECT_FALSE(broker().CanLogIn("u", "pw"));

  AddUser("pw");
  AwaitReady("Pod", "p");
  EXPECT_TRUE(broker().CanLogIn("u", "pw"));
  Eventually("it is connected", [&] { return broker().ConnectedUsers().contains("u"); });
}

TEST_F(SimulatorTest, PodKeepsTheCredentialThatItStartedWith) {
  StartConnectedPod();
  // Deleting a user cuts off only the connections that the broker has listed by then.
  Eventually("it is listed", [&] { return broker().ConnectedUsers().contains("u"); });
  WriteConfig("new");
  broker().Delete("users/u");
  AddUser("new");
  AwaitPodProblem("ACCESS_REFUSED");
  EXPECT_THAT(start().Logins("dropped"), SizeIs(1));

  AddUser("p@ss");
  AwaitReady("Pod", "p");
  EXPECT_EQ(Container()["restartCount"], 0);
}

TEST_F(SimulatorTest, ReconnectingPodNoticesAChangedPassword) {
  StartConnectedPod();
  Annotate("Pod", "p", kPodReconnects, "true");
  Eventually("it logs in often", [&] { return start().Logins("login").size() > 3; });
  EXPECT_THAT(start().Logins("refused"), IsEmpty());
  AddUser("other");
  AwaitPodProblem("ACCESS_REFUSED");
}

TEST_F(SimulatorTest, StuckPodOutlivesItsDeletion) {
  StartConnectedPod();
  Annotate("Pod", "p", kPodStuck, "true");
  Delete("Pod", "p");
  Consistently("it stays", [&] { return Exists("Pod", "p") && start().Logins("closed").empty(); });
  Annotate("Pod", "p", kPodStuck, nullptr);
  AwaitGone("Pod", "p");
  EXPECT_THAT(start().Logins("closed"), SizeIs(1));
}

TEST_F(SimulatorTest, NodeThatIsDownFinishesNoDeletion) {
  StartConnectedPod();
  SetNodeDown("a");
  EXPECT_THAT(Get("Node", "a")["spec"]["taints"].size(), 2);
  AwaitCondition("Pod", "p", "Ready", "False");
  Delete("Pod", "p");
  Consistently("the pod stays", [&] { return Exists("Pod", "p"); });
  SetNodeDown("a", false);
  AwaitGone("Pod", "p");
  EXPECT_TRUE(Get("Node", "a")["spec"]["taints"].empty());
}

TEST_F(SimulatorTest, MarkedPodCrashLoops) {
  WriteConfig("pw");
  AddPod("agent:sandbox-crash");
  Eventually("it has restarted twice", [&] { return IntAt(Container(), "restartCount") >= 2; });
  EXPECT_EQ(StringAt(Container(), "state", "waiting", "reason"), "CrashLoopBackOff");
  EXPECT_THAT(ReadyPods(), IsEmpty());
}

TEST_F(SimulatorTest, JobsEndAsTheirImageSays) {
  for (const std::string image : {"plain", "sandbox-fail", "sandbox-hang"}) {
    Apply(absl::StrFormat(R"({apiVersion: batch/v1, kind: Job, metadata: {name: %s}, spec: {
      backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: c, image: %s}]}}}})",
                          image, image));
  }
  AwaitCondition("Job", "plain", "Complete", "True");
  AwaitCondition("Job", "sandbox-fail", "Failed", "True");
  Eventually("one runs on", [&] { return ReadyPods("job-name=sandbox-hang").size() == 1; });
}

TEST_F(SimulatorTest, AuditLogTellsWritesFromDryRuns) {
  const Mark mark;
  Kubectl({"create", "configmap", "dry", "--dry-run=server"}).Checked();
  Kubectl({"create", "configmap", "real"}).Checked();
  Eventually("the write is logged", [&] { return !mark.WritesByAgent("kubectl").empty(); });
  EXPECT_THAT(mark.WritesByAgent("kubectl"), ElementsAre(Field(&Write::name, "real")));

  const std::string gateway = StringAt(sandbox().State(), "gateway_kubeconfig");
  Kubectl({"--kubeconfig", gateway, "-n", ns(), "create", "secret", "generic", "ours"}).Checked();
  Eventually("the write is logged", [&] { return !mark.GatewayWrites().empty(); });
  EXPECT_THAT(mark.GatewayWrites(), ElementsAre(Field(&Write::name, "ours")));
}

TEST_F(SimulatorTest, HttpProxyLosesARequestOrOnlyItsReply) {
  HttpProxy proxy = HttpProxy::ToApiServer(kubeconfig());
  const auto create = [&](const std::string& name, const Fault& fault) {
    proxy.Intercept([=](const ProxiedRequest& r) { return r.method == "POST" ? fault : Fault{}; });
    return Kubectl(
        {"--kubeconfig", proxy.WriteKubeconfig(), "-n", ns(), "create", "secret", "generic", name});
  };
  EXPECT_EQ(create("passed", {}).exit_code, 0);
  EXPECT_EQ(create("lost", {.drop_request = true}).exit_code, 1);
  EXPECT_EQ(create("landed", {.drop_reply = true}).exit_code, 1);
  EXPECT_EQ(create("denied", {.status = 403}).exit_code, 1);
  EXPECT_THAT(Names("Secret"), ElementsAre("landed", "passed"));
}

TEST_F(SimulatorTest, TcpProxyCutsAndRestoresALink) {
  TcpProxy proxy(broker().address);
  AddUser("pw");
  Apply(absl::StrFormat(
      R"({apiVersion: v1, kind: Secret, metadata: {name: config}, stringData: {uri: "amqp://u:pw@%s"}})",
      proxy.address()));
  proxy.SetMode(TcpProxy::Mode::kStall);
  AddPod();
  Consistently("nothing passes", [&] { return start().Logins("login").empty(); });
  proxy.SetMode(TcpProxy::Mode::kForward);
  AwaitReady("Pod", "p");
  proxy.SetMode(TcpProxy::Mode::kRefuse);
  AwaitPodProblem("cannot log in");
}

// Each test starts a sandbox of its own.
class LifetimeTest : public ::testing::Test {
 protected:
  Args Command(const Args& args) const {
    Args command = {"deploy/local/run", "sandbox", "--dir=" + folder_.string()};
    command.insert(command.end(), args.begin(), args.end());
    return command;
  }

  // Every process of a sandbox has its scratch folder as working directory.
  static int ProcessesIn(const std::filesystem::path& scratch) {
    int count = 0;
    for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
      std::error_code ignored;
      count += read_symlink(entry.path() / "cwd", ignored).string().starts_with(scratch.string());
    }
    return count;
  }

  std::filesystem::path AwaitScratch() const {
    Eventually("the sandbox is up", [&] { return exists(folder_ / "sandbox.json"); });
    const Json state = Json::parse(ReadText(folder_ / "sandbox.json"));
    return std::filesystem::path(StringAt(state, "control_socket")).parent_path();
  }

  // It holds the lock until it ends, and no other sandbox can start in the folder meanwhile.
  void AwaitSupervisorEnd() const { RunCommand({"flock", folder_ / "lock", "true"}).Checked(); }

  const std::filesystem::path folder_ = NewFolder();
};

TEST_F(LifetimeTest, DownLeavesNothing) {
  RunCommand(Command({"up", "etcd", "epmd"})).Checked();
  const std::filesystem::path scratch = AwaitScratch();
  EXPECT_EQ(ProcessesIn(scratch), 2);
  EXPECT_THAT(RunCommand(Command({"up", "etcd"})).err, HasSubstr("already up"));
  EXPECT_EQ(RunCommand(Command({"freeze", "etcd"})).exit_code, 0);
  RunCommand(Command({"down"})).Checked();
  EXPECT_EQ(ProcessesIn(scratch), 0);
  EXPECT_FALSE(exists(scratch));
}

TEST_F(LifetimeTest, InterruptedOrKilledStartLeavesNothing) {
  for (const int signal : {SIGINT, SIGKILL}) {
    Child up(Command({"up", "apiserver", "rabbitmq"}));
    const std::filesystem::path scratch = AwaitScratch();
    Eventually("processes run", [&] { return ProcessesIn(scratch) >= 3; });
    up.Signal(signal);
    EXPECT_EQ(up.Wait().exit_code, 128 + signal);
    Eventually("all is gone", [&] { return ProcessesIn(scratch) == 0 && !exists(scratch); });
    AwaitSupervisorEnd();
    ASSERT_FALSE(exists(folder_ / "sandbox.json"));
  }
}

TEST_F(LifetimeTest, KilledSupervisorTakesItsProcessesAndALaterSandboxItsData) {
  Child supervisor(Command({"serve", "--owner=" + std::to_string(getpid())}));
  const std::filesystem::path scratch = AwaitScratch();
  RunCommand(Command({"ensure", "etcd", "epmd"})).Checked();
  supervisor.Signal(SIGKILL);
  Eventually("its processes are gone", [&] { return ProcessesIn(scratch) == 0; });

  RunCommand({"touch", "--no-create", "--date=1 hour ago", scratch / "control"}).Checked();
  RunCommand(Command({"up", "epmd"})).Checked();
  RunCommand(Command({"down"})).Checked();
  EXPECT_FALSE(exists(scratch));
}

TEST_F(LifetimeTest, FailedStartSaysWhyAndLeavesNothing) {
  const std::filesystem::path binaries = NewFolder();
  const std::string program =
      WriteFile(binaries / "lockstep-naming", "#!/bin/sh\npwd >\"$0.scratch\"; echo no luck\n");
  permissions(std::filesystem::path(program), std::filesystem::perms::owner_all);
  const Output up = RunCommand(Command({"up", "--binaries", binaries, "etcd", "naming"}));
  EXPECT_EQ(up.exit_code, 1);
  EXPECT_THAT(up.err, HasSubstr("no luck"));
  std::string scratch = ReadText(program + ".scratch");
  scratch.pop_back();
  Eventually("all is gone", [&] { return ProcessesIn(scratch) == 0; });
  EXPECT_FALSE(std::filesystem::exists(scratch));
}

}  // namespace
}  // namespace lockstep::e2e
