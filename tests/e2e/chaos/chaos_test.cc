// Random faults while two workloads keep changing: one on a single broker, one on a cluster.
//
// LOCKSTEP_CHAOS_SEED repeats a run's faults and changes, though not its timing.
// LOCKSTEP_CHAOS_FAULTS asks for a soak of that many faults, instead of one of each kind.

#include <atomic>
#include <iostream>
#include <random>
#include <ranges>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "lib/base/marks.h"
#include "tests/e2e/chaos/footprint.h"
#include "tests/e2e/faults_fixture/fixture.h"

namespace lockstep::e2e {
namespace {

constexpr const char* kSet = "ConfiguredDaemonSet";
constexpr const char* kWanderer = "node-3";
const std::vector<std::string> kServers = {"gateway", "naming", "amqp", "nodes"};

unsigned Setting(const char* name, unsigned fallback) {
  const char* text = std::getenv(name);
  return text == nullptr || *text == '\0' ? fallback : std::stoul(text);
}

class ChaosTest : public FaultTest {
 protected:
  struct Kind {
    std::string name;
    std::function<void()> inject;
    // How often it is in each shuffled deck of a soak. The slow ones are rare.
    int copies = 4;
    bool ends_a_server = false;
  };

  void SetUp() override {
    std::cout << "LOCKSTEP_CHAOS_SEED=" << seed_ << "\n" << std::flush;
    FaultTest::SetUp();
    const std::vector<Broker> cluster = sandbox().AddBrokerCluster("trio");
    StartChecker({broker(), cluster.front()});
    checker().LetLeave(kWanderer);
    for (const std::string& name : std::views::reverse(kServers)) Restart(name);
    AddNodes(4, kCompute);
    AddSite("single", {broker()});
    AddSite("trio", cluster);
    Settle();
  }

  void TearDown() override {
    // A node of the cluster cannot start alone.
    sandbox().AddBrokerCluster("trio");
    FaultTest::TearDown();
    if (HasFailure()) std::cerr << "Repeat this run with LOCKSTEP_CHAOS_SEED=" << seed_ << "\n";
  }

  std::vector<Kind> Kinds() {
    std::vector<Kind> kinds = {
        {"compact etcd", [this] { CompactEtcd(); }, 2},
        {"stall a watch", [this] { StallAWatch(); }},
        {"send 429s", [this] { Garble({.status = 429, .headers = {"Retry-After: 1"}}); }},
        {"lose replies", [this] { Garble({.drop_reply = true}); }},
        {"freeze the broker", [this] { Freeze("rabbitmq"); }},
        {"freeze a node of the cluster", [this] { Freeze(absl::StrCat("trio-", 1 + Pick(3))); }},
        {"restart the API server", [this] { KillForAWhile("apiserver"); }, 1},
        {"wipe the broker", [this] { WipeBroker(); }, 1},
        {"lose a node of the cluster", [this] { LoseClusterNodes(1); }, 1},
        {"lose the cluster's quorum", [this] { LoseClusterNodes(2); }, 1},
        {"pause the leader past its lease", [this] { PauseTheLeader(); }, 2, true},
    };
    for (const std::string& name : kServers) {
      kinds.push_back({"freeze " + name, [=, this] { Freeze(name); }});
      // The nodes service comes back with an empty inventory.
      kinds.push_back({"kill " + name, [=, this] { KillForAWhile(name); }, 4, true});
    }
    return kinds;
  }

  void Inject(const Kind& kind) {
    const absl::Time start = absl::Now();
    std::cout << ++injected_ << ": " << kind.name << std::flush;
    Churn();
    absl::SleepFor(absl::Milliseconds(Pick(300)));
    kind.inject();
    AwaitAttention();
    std::cout << " (" << absl::Trunc(absl::Now() - start, absl::Milliseconds(100)) << ")\n"
              << std::flush;
  }

  void InjectRandom(unsigned count, bool may_end_servers) {
    std::vector<Kind> deck;
    for (; count > 0; --count) {
      if (deck.empty()) {
        for (const Kind& kind : Kinds()) {
          if (may_end_servers || !kind.ends_a_server) deck.insert(deck.end(), kind.copies, kind);
        }
        std::ranges::shuffle(deck, random_);
      }
      Inject(deck.back());
      deck.pop_back();
      if (injected_ % 25 == 0) Settle();
    }
  }

  void Settle() {
    AwaitAttention();
    // Two for each node, and the Deployment's.
    const size_t users = wanderer_matches_ ? 9 : 7;
    ExpectRest([=](const Objects& objects) { return HeldUsers(objects).size() == users; });
  }

  std::map<std::string, Footprint> Rest() {
    Settle();
    std::map<std::string, Footprint> footprints = FootprintsAtRest(kServers);
    for (const auto& [name, footprint] : footprints) {
      std::cout << "after " << injected_ << " faults, " << name << ": " << footprint << "\n";
    }
    return footprints;
  }

  const unsigned faults_ = Setting("LOCKSTEP_CHAOS_FAULTS", 0);
  // The short run is the same test each time, and only a soak explores.
  const unsigned seed_ = Setting("LOCKSTEP_CHAOS_SEED", faults_ == 0 ? 1 : std::random_device()());
  std::mt19937 random_{seed_};

 private:
  int Pick(size_t count) { return static_cast<int>(random_() % count); }

  void AddSite(const std::string& name, const std::vector<Broker>& brokers) {
    const Cluster& site = sites_.emplace_back(AddNamespace(name));
    checker().PlantIn(site);
    DeclareServer(site, brokers, brokers.front().management_url, "2s");
    DeclareDeployer(site);
    DeclareAgent(site, kFurtherPrerequisites);
    DeclareApiUser(site);
    DeclareApi(site);
  }

  // One change to each workload.
  void Churn() {
    for (const Cluster& site : sites_) {
      const std::string serial = std::to_string(++changes_);
      const std::string user = absl::StrCat(site.ns(), "-{{ node.name }}-", serial);
      const std::vector<std::function<void()>> changes = {
          [&] { site.Patch(kSet, "agent", "spec: {values: {workers: " + serial + "}}"); },
          [&] { site.Patch(kSet, "agent", "spec: {amqpUser: {user: '" + user + "'}}"); },
          [&] { site.Annotate(kSet, "agent", marks::kRotate, serial); },
          [&] { site.Annotate("AMQPUser", "api", marks::kRotate, serial); },
          [&] { site.Annotate(kSet, "agent", marks::kRestart, serial); },
          [&] { DeclareApi(site, changes_); },
          [&] {
            Patch("Node", "node-1", "spec: {unschedulable: true}");
            absl::SleepFor(absl::Milliseconds(Pick(300)));
            Patch("Node", "node-1", "spec: {unschedulable: false}");
          },
          [&] {
            wanderer_matches_ = !wanderer_matches_;
            Label("Node", kWanderer, "role", wanderer_matches_ ? Json("compute") : Json());
          },
      };
      changes[Pick(changes.size())]();
    }
  }

  // Without this, faults would pile up on a gateway that has nothing in hand to lose.
  void AwaitAttention() {
    const Cluster& site = sites_.at(0);
    for (const Cluster& each : sites_) {
      each.PatchObject(kSet, "agent", {{"spec", {{"removalLimit", 1000 + ++changes_}}}});
    }
    Eventually("the gateway is at work again", [&] {
      const Json set = site.Get(kSet, "agent");
      return At(set, "status", "observedGeneration") == At(set, "metadata", "generation");
    });
  }

  void Linger(int least_milliseconds = 200) {
    absl::SleepFor(absl::Milliseconds(least_milliseconds + Pick(1000)));
  }

  void Start(const std::string& name, Args flags = {}) {
    if (name.starts_with("gateway")) {
      flags.insert(flags.end(), {"--kubeconfig=" + api_.WriteKubeconfig(), "--watch-seconds=1"});
    }
    // Each thread's cache of freed blocks counts as in use, and fills too slowly to be waited for.
    if (faults_ > 0 && name != "apiserver") {
      flags.push_back("GLIBC_TUNABLES=glibc.malloc.tcache_count=0");
    }
    sandbox().Start(name, flags);
  }

  void Restart(const std::string& name, const Args& flags = {}) {
    sandbox().Kill(name);
    Start(name, flags);
  }

  void KillForAWhile(const std::string& name) {
    EXPECT_EQ(sandbox().Process(name)["state"], "running") << name;
    sandbox().Kill(name);
    Linger();
    Start(name);
  }

  void Freeze(const std::string& name) {
    sandbox().Freeze(name);
    Churn();
    Linger();
    sandbox().Thaw(name);
  }

  // Applies `fault` to every third request.
  void Garble(const Fault& fault) {
    api_.Intercept([fault, count = std::make_shared<std::atomic<int>>()](const auto& request) {
      return !absl::StrContains(request.path, "watch=") && ++*count % 3 == 0 ? fault : Fault{};
    });
    Churn();
    Linger();
    api_.Intercept(nullptr);
  }

  // Applies `fault` to the next watch of one resource.
  void HitAWatch(const Fault& fault) {
    constexpr std::array kResources = {"/pods?", "/secrets?", "/amqpusers?", "/nodes?", "/jobs?"};
    const auto hit = std::make_shared<std::atomic<bool>>();
    api_.Intercept([=, resource = kResources.at(Pick(kResources.size()))](const auto& request) {
      return absl::StrContains(request.path, resource) &&
                     absl::StrContains(request.path, "watch=") && !hit->exchange(true)
                 ? fault
                 : Fault{};
    });
    Eventually("the watch is renewed", [&] { return hit->load(); });
    api_.Intercept(nullptr);
    Churn();
  }

  void StallAWatch() {
    HitAWatch({.delay = absl::Seconds(3)});
    Linger(1000);
  }

  // The API server's cache would hide the compaction from so prompt a client, hence the 410.
  void CompactEtcd() {
    const absl::StatusOr<http::Response> response = http::Client().Send(
        {}, {.method = "POST",
             .url = StringAt(sandbox().Process("etcd"), "url") + "/v3/kv/compaction",
             .body = DumpJson({{"revision", CurrentRevision()}})});
    ASSERT_TRUE(response.ok() && response->status == 200);
    HitAWatch({.status = 410, .body = R"({"kind": "Status", "reason": "Expired", "code": 410})"});
  }

  void WipeBroker() {
    checker().Excuse([&] {
      sandbox().WipeBroker();
      Settle();
    });
  }

  void LoseClusterNodes(int count) {
    const int first = Pick(3);
    for (int i = 0; i < count; ++i) sandbox().Kill(absl::StrCat("trio-", 1 + (first + i) % 3));
    sites_.at(1).Annotate(kSet, "agent", marks::kRotate, std::to_string(++changes_));
    Linger(2000);
    sandbox().AddBrokerCluster("trio");
  }

  void PauseTheLeader() {
    const auto leads = [](const char* name) {
      return sandbox().Metric(name, "lockstep_leader") > 0;
    };
    sandbox().Kill("gateway");
    Cluster("lockstep-system").Delete("Lease", "lockstep-gateway");
    Start("gateway", {"--leader-elect=true", "--lease-seconds=10"});
    Eventually("the first gateway leads", [&] { return leads("gateway"); });
    Start("gateway-2", {"--leader-elect=true"});
    Churn();
    Linger();
    sandbox().Freeze("gateway");
    Churn();
    Eventually("the standby leads", [&] { return leads("gateway-2"); });
    Linger();
    sandbox().Thaw("gateway");
    Eventually("the old leader ends",
               [] { return sandbox().Process("gateway")["state"] == "exited"; });
    sandbox().Kill("gateway-2");
    Restart("gateway");
  }

  HttpProxy api_ = HttpProxy::ForGateway();
  std::vector<Cluster> sites_;
  bool wanderer_matches_ = true;
  int changes_ = 1;
  int injected_ = 0;
};

TEST_F(ChaosTest, RandomFaultsUnderChurnBreakNoRule) {
  if (faults_ == 0) {
    std::vector<Kind> kinds = Kinds();
    std::ranges::shuffle(kinds, random_);
    for (const Kind& kind : kinds) Inject(kind);
    Settle();
    return;
  }

  // A restart would hide a leak, so the servers live through all but the first three eighths.
  const unsigned with_kills = faults_ * 3 / 8;
  const unsigned warming_up = faults_ / 8;
  InjectRandom(with_kills, /*may_end_servers=*/true);
  InjectRandom(warming_up, /*may_end_servers=*/false);
  const std::map<std::string, Footprint> before = Rest();
  InjectRandom(faults_ / 4, /*may_end_servers=*/false);
  Rest();
  InjectRandom(faults_ - with_kills - warming_up - faults_ / 4, /*may_end_servers=*/false);
  for (const auto& [name, after] : Rest()) {
    EXPECT_EQ(after.pid, before.at(name).pid) << name;
    EXPECT_FALSE(after.HasGrownFrom(before.at(name))) << name;
  }
}

}  // namespace
}  // namespace lockstep::e2e
