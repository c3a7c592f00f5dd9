// The last release makes a fleet in the middle of a rotation, a ManifestSet and an `apply --set`.
// Today's programs then take over, one at a time. If this fails, an upgrade would restart, rename
// or lock out something in users' clusters: change the code back, not the test.
#include <cstdlib>

#include "lib/base/marks.h"
#include "tests/e2e/faults_fixture/fixture.h"
#include "tests/support/manifests.h"

namespace lockstep::e2e {
namespace {

namespace fs = std::filesystem;

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::IsSupersetOf;

constexpr const char* kFleet = "lockstep.dev/set=agent";
constexpr const char* kCrds = "deploy/helm/lockstep/crds";
const std::vector<std::string> kServers = {"naming", "amqp", "nodes", "gateway"};

// `make last-release` builds it.
fs::path Release() { return fs::absolute(".tools/releases/last"); }
fs::path ReleasedPrograms() { return Release() / "build/bin"; }
const fs::path& TodaysPrograms() {
  static const fs::path folder = Binaries();
  return folder;
}

// The sandbox runs whatever the links in this folder lead to.
void Install(const fs::path& programs, const std::string& program) {
  const fs::path link = Workspace() / "installed" / program;
  fs::create_directories(link.parent_path());
  fs::remove(link);
  fs::create_symlink(programs / program, link);
}

// The parameter is the order in which the servers are upgraded, which the chart does not fix.
class UpgradeTest : public FaultTest, public ::testing::WithParamInterface<Args> {
 protected:
  void SetUp() override {
    ASSERT_TRUE(fs::exists(Release() / ".built")) << "run `make last-release` first";
    TodaysPrograms();
    for (const std::string& server : kServers) Install(ReleasedPrograms(), "lockstep-" + server);
    setenv("LOCKSTEP_E2E_BINARIES", (Workspace() / "installed").c_str(), /*overwrite=*/1);
    FaultTest::SetUp();
    ApplyCrds(Release() / kCrds);
    for (const std::string& server : kServers) sandbox().Restart(server);
  }

  void ApplyCrds(const fs::path& folder) {
    Kubectl({"apply", "--server-side", "--force-conflicts", "-f", folder}).Checked();
  }

  Output Cli(const fs::path& programs, Args args, const std::vector<Json>& manifests = {}) {
    args.insert(args.begin(), programs / "lockstep");
    const Json list = {{"apiVersion", "v1"}, {"kind", "List"}, {"items", manifests}};
    return RunCommand(args, {.input = DumpJson(list), .env = {{"KUBECONFIG", kubeconfig()}}});
  }

  // Applies the set "shop", and returns whether that changed anything.
  bool ApplyShop(const fs::path& programs, std::string_view password) {
    const std::vector<Json> shop = {
        ImmutableSecret(password), ConfigMap("1", /*immutable=*/true),
        MountingSecret(Workload("Deployment")),
        Annotated(MountingConfigMap(Job("job:1")), "naming", "versioned")};
    return Cli(programs, {"apply", "-f", "-", "--set", "shop", "-o", "json"}, shop)
        .AsJson()["changed"];
  }

  void DeclareEverything() {
    AddNodes(3, kCompute);
    DeclareServer(*this, {broker()}, broker().management_url, "1s");
    DeclareDeployer(*this);
    DeclareAgent(*this);
    DeclareApiUser(*this);
    DeclareApi(*this);
    Json migration =
        Yaml(R"({apiVersion: lockstep.dev/v1, kind: ManifestSet, metadata: {name: migration},
                              spec: {serviceAccountName: deployer}})");
    migration["spec"]["resources"] = {With(Job("job:1"), "spec: {ttlSecondsAfterFinished: 0}")};
    ApplyObject(migration);
    ApplyShop(ReleasedPrograms(), "first");
    Eventually("each node has its pod", [&] { return ReadyPods(kFleet).size() == 3; });
    AwaitAllReady();
    AwaitGone("Job", "job");
  }

  void AwaitAllReady() {
    AwaitReady("ConfiguredDaemonSet", "agent");
    AwaitReady("AMQPUser", "api");
    AwaitReady("ManifestSet", "api");
    AwaitReady("ManifestSet", "migration");
    AwaitCondition("Deployment", "web", "Available", "True");
  }

  // The first node has rotated, the second is in its turn with two users, and the third waits. The
  // Deployment's user has rotated, and its old pod holds the old one. Returns the pods that hang.
  std::vector<std::string> StopInTheMiddleOfARotation() {
    const std::map<std::string, Json> old = PodsByNode(kFleet);
    const std::vector<std::string> stuck = {NameOf(old.at("node-1")),
                                            Names("Pod", "edition").at(0)};
    for (const std::string& pod : stuck) Annotate("Pod", pod, kPodStuck, "true");
    for (const Json& pod : ReadyPods()) Annotate("Pod", NameOf(pod), kPodReconnects, "true");
    Cli(ReleasedPrograms(), {"rotate", "agent"}).Checked();
    Annotate("AMQPUser", "api", marks::kRotate, "1");
    Eventually("both are told to end, and the first node's old user has gone", [&] {
      const auto is_ending = [&](const std::string& pod) {
        return Get("Pod", pod)["metadata"].contains("deletionTimestamp");
      };
      return std::ranges::all_of(stuck, is_ending) && !broker().Users().contains(ns() + "-node-0");
    });
    AwaitReady("ManifestSet", "api");
    ExpectQuiet(absl::ZeroDuration());
    return stuck;
  }

  // What an upgrade must leave as it is.
  std::set<std::string> Identities(const std::string& kind) const {
    std::set<std::string> found;
    for (const Json& object : List(kind)) {
      found.insert(absl::StrCat(kind, "/", NameOf(object), " ", UidOf(object)));
    }
    return found;
  }
  std::set<std::string> Running() const {
    std::set<std::string> all = broker().Users();
    for (const char* kind : {"Pod", "Job", "ReplicaSet", "AMQPUser"}) all.merge(Identities(kind));
    for (const char* kind : {"Secret", "ConfigMap"}) {
      for (const Json& object : List(kind)) {
        if (BoolAt(object, "immutable") == true) all.insert(NameOf(object) + " " + UidOf(object));
      }
    }
    return all;
  }

  // Returns once the gateway has been over everything with the servers as they are now.
  void ReconcileEverything() {
    sandbox().Restart("gateway");
    Eventually("each controller has run", [&] {
      const auto has_run = [&](const char* controller) {
        return sandbox().Metric("gateway", "lockstep_reconciles_total",
                                absl::StrCat("controller=\"", controller, "\",result=\"ok\"")) > 0;
      };
      return std::ranges::all_of(std::array{"amqp", "configureddaemonset", "manifestset"}, has_run);
    });
    ExpectQuiet(absl::ZeroDuration());
  }

  // A live version is reused under any name, so only one that is made again shows a renaming.
  void ExpectVersionsToComeBackUnderTheirNames() {
    std::vector<std::pair<std::string, std::string>> deleted;
    for (const Json& pod : ReadyPods()) {
      const std::string& name = StringAt(pod["spec"]["volumes"][0], "secret", "secretName");
      if (!name.empty()) deleted.emplace_back("Secret", name);
    }
    deleted.emplace_back("ConfigMap", Names("ConfigMap", marks::kVersioned).at(0));
    ASSERT_EQ(deleted.size(), 6);
    for (const auto& [kind, name] : deleted) Delete(kind, name);
    ApplyShop(TodaysPrograms(), "first");
    for (const auto& [kind, name] : deleted) {
      Eventually(absl::StrCat(kind, " ", name, " is back"), [&] { return Exists(kind, name); });
    }
  }

  void ExpectTheReleasedCliToWork() {
    const fs::path old = ReleasedPrograms();
    EXPECT_FALSE(ApplyShop(old, "first"));
    EXPECT_TRUE(ApplyShop(old, "second"));
    EXPECT_FALSE(ApplyShop(TodaysPrograms(), "second"));
    EXPECT_TRUE(ApplyShop(TodaysPrograms(), "third"));
    EXPECT_FALSE(ApplyShop(old, "third"));
    EXPECT_THAT(Cli(old, {"status", "agent"}).Checked(), HasSubstr("agent"));
    EXPECT_THAT(Cli(old, {"explain", "agent", "--node", "node-0"}).Checked(),
                HasSubstr("workers = 0"));

    const std::string pod = UidOf(PodsByNode(kFleet).at("node-2"));
    Cli(old, {"rotate", "agent", "--node", "node-2"}).Checked();
    Eventually("the node has a new pod", [&] {
      const Json now = PodsByNode(kFleet)["node-2"];
      return IsReady(now) && UidOf(now) != pod;
    });
  }
};

TEST_P(UpgradeTest, RestartsRenamesAndRefusesNothing) {
  DeclareEverything();
  const std::vector<std::string> stuck = StopInTheMiddleOfARotation();
  // The release does nothing about a cordon, and the upgrade must not start its drain Job.
  Kubectl({"cordon", "node-0"}).Checked();
  const std::set<std::string> running = Running();
  const std::set<std::string> secrets = Identities("Secret");
  const std::string rotated_pod = UidOf(PodsByNode(kFleet).at("node-0"));

  ApplyCrds(kCrds);
  for (const std::string& server : GetParam()) {
    SCOPED_TRACE("after upgrading " + server);
    Install(TodaysPrograms(), "lockstep-" + server);
    if (server != "gateway") sandbox().Restart(server);
    ReconcileEverything();
    ASSERT_EQ(Running(), running);
    ASSERT_THAT(Identities("Secret"), IsSupersetOf(secrets));
  }
  EXPECT_FALSE(ApplyShop(TodaysPrograms(), "first"));

  for (const std::string& pod : stuck) Annotate("Pod", pod, kPodStuck, nullptr);
  Eventually("only the four new users and the checker's own are left", [&] {
    const std::set<std::string> users = broker().Users();
    const auto is_first_user = [&](const std::string& user) {
      return user == ns() + "-api" || user.substr(0, user.size() - 1) == ns() + "-node-";
    };
    return std::ranges::none_of(users, is_first_user) && users.size() == 5;
  });
  AwaitAllReady();
  EXPECT_EQ(UidOf(PodsByNode(kFleet).at("node-0")), rotated_pod);
  EXPECT_FALSE(Exists("Job", "job"));
  ExpectRulesHeld();

  ExpectVersionsToComeBackUnderTheirNames();
  ExpectTheReleasedCliToWork();
  EXPECT_THAT(start().Logins("refused"), IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(Order, UpgradeTest,
                         ::testing::Values(kServers, Args(kServers.rbegin(), kServers.rend())),
                         [](const auto& info) { return info.param.front() + "First"; });

}  // namespace
}  // namespace lockstep::e2e
