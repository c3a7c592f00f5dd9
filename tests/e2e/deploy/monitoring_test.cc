// The alerts and the dashboard, against a real Prometheus, and the logs' request ids.
#include <regex>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "lib/base/text.h"
#include "lib/base/time.h"
#include "tests/e2e/deploy/fleet.h"
#include "tests/e2e/harness/socket.h"

namespace lockstep::e2e {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

const Args kServers = {"gateway", "naming", "amqp", "nodes"};

constexpr const char* kAlerts = "deploy/helm/lockstep/files/alerts.yaml";

std::set<std::string> RequestIds(const std::string& server) {
  std::set<std::string> ids;
  for (const std::string_view line : absl::StrSplit(Sandbox::Get().Log(server), '\n')) {
    ids.insert(StringAt(ParseJson(line).value_or(nullptr), "request_id"));
  }
  ids.erase("");
  return ids;
}

// Scrapes the four servers, and evaluates the chart's alerts, every second.
class Prometheus {
 public:
  Prometheus()
      : child_({".tools/test/bin/prometheus", "--web.listen-address=" + address_,
                "--storage.tsdb.path=" + folder_.string(),
                "--config.file=" + WriteFile(folder_ / "config", DumpJson(Config()))}) {}

  bool HasData(const std::string& query) const {
    return !At(Get("query?query=" + UrlEncode(query)), "result").empty();
  }

  void AwaitData(const std::string& query) const {
    Eventually("Prometheus has data for " + query, [&] { return HasData(query); });
  }

  // Raised means that its condition holds; it fires once that has lasted.
  void AwaitAlert(const std::string& name) const {
    AwaitData("ALERTS{alertname=\"" + name + "\"}");
  }

  // Until the rules have run on what has been scraped so far, no alert's absence means anything.
  void AwaitEvaluation() const {
    const absl::Time now = absl::Now();
    Eventually("the rules are evaluated", [&] {
      return std::ranges::any_of(Get("rules")["groups"], [&](const Json& group) {
        // Its rules run for a tick that may be up to an interval old.
        return ParseTimestamp(StringAt(group, "lastEvaluation")) > now + absl::Seconds(1);
      });
    });
  }

 private:
  Json Get(const std::string& path) const {
    const absl::StatusOr<http::Response> response =
        http::Client().Send({}, {.url = absl::StrCat("http://", address_, "/api/v1/", path)});
    if (!response.ok()) throw Failure(child_.Peek().err);
    if (response->status != 200) throw Failure(response->body);
    return Json::parse(response->body)["data"];
  }

  static Json Config() {
    Json targets;
    for (const std::string& name : kServers) {
      const std::string url = Sandbox::Get().Process(name)["metrics_url"];
      targets.push_back(url.substr(url.rfind('/') + 1));
    }
    const Json job = {{"job_name", "lockstep"},
                      {"static_configs", Json::array({{{"targets", targets}}})}};
    return {{"global", {{"scrape_interval", "1s"}, {"evaluation_interval", "1s"}}},
            {"rule_files", Json::array({std::filesystem::absolute(kAlerts)})},
            {"scrape_configs", Json::array({job})}};
  }

  // A port that was free a moment ago.
  const std::string address_ = SocketServer(nullptr).address();
  const std::filesystem::path folder_ = NewFolder();
  const Child child_;
};

class MonitoringTest : public FleetTest {
 protected:
  void SetUp() override {
    FleetTest::SetUp();
    Cluster("lockstep-system").Delete("Lease", "lockstep-gateway");
    sandbox().Restart("gateway", {"--leader-elect=true"});
  }
};

TEST_F(MonitoringTest, EveryPanelHasDataAndEveryAlertItsSeries) {
  const Prometheus prometheus;
  StartFleet();
  const Json dashboard = Json::parse(ReadText("deploy/helm/lockstep/files/dashboard.json"));
  ASSERT_THAT(dashboard["panels"], Not(IsEmpty()));
  for (const Json& panel : dashboard["panels"]) {
    for (const Json& target : panel["targets"]) {
      prometheus.AwaitData(
          absl::StrReplaceAll(StringAt(target, "expr"), {{"$__rate_interval", "1m"}}));
    }
  }
  // A healthy install has no series with an error's code, but it has one with that label.
  const std::string alerts = std::regex_replace(
      ReadText(kAlerts), std::regex(R"((code|result)[=!~]+"[^"]*")"), "$1!=\"\"");
  const std::regex selector(R"(lockstep_\w+\{[^}]*\})");
  for (std::sregex_iterator each(alerts.begin(), alerts.end(), selector), end; each != end;
       ++each) {
    prometheus.AwaitData(each->str());
  }
}

TEST_F(MonitoringTest, FaultsRaiseTheirAlerts) {
  const Prometheus prometheus;
  StartFleet();
  prometheus.AwaitData("lockstep_leader == 1");
  prometheus.AwaitData(absl::StrCat(R"(lockstep_set_nodes{state="available"} == )", kNodes));
  prometheus.AwaitEvaluation();
  for (const char* name : {"HasNoLeader", "WatchIsStale", "BrokerIsDown", "RolloutIsStuck",
                           "SetIsDegraded", "UsersNotReady", "OldUsersLinger"}) {
    prometheus.AwaitData(absl::StrCat("absent(ALERTS{alertname=\"Lockstep", name, "\"})"));
  }

  Annotate("Pod", NameOf(ReadyPods().at(0)), kPodUnready, "true");
  prometheus.AwaitAlert("LockstepSetIsDegraded");

  Patch("Secret", "rabbit-admin", "stringData: {password: wrong}");
  Apply(
      "{apiVersion: lockstep.dev/v1, kind: AMQPUser, metadata: {name: u}, spec: {serverRef: {name: "
      "rabbit}}}");
  prometheus.AwaitAlert("LockstepBrokerIsDown");
  prometheus.AwaitAlert("LockstepUsersNotReady");

  sandbox().Kill("amqp");
  prometheus.AwaitAlert("LockstepServiceUnavailable");
  sandbox().Kill("nodes");
  ChangeConfig();
  prometheus.AwaitAlert("LockstepReconcilesFail");
  sandbox().Kill("gateway");
  prometheus.AwaitAlert("LockstepHasNoLeader");
}

TEST_F(MonitoringTest, HaltedRolloutRaisesItsAlertButANodeThatIsDownDoesNot) {
  StartFleet();
  SetNodeDown("node-0");
  const auto await_counts = [&](int updated) {
    Eventually("the counts settle", [&] {
      return sandbox().Metric("gateway", "lockstep_set_nodes", R"(state="updated")") == updated &&
             sandbox().Metric("gateway", "lockstep_set_nodes", R"(state="skipped")") == 1;
    });
  };
  // The rule wants a count that has not moved, so each Prometheus starts after the last move.
  ChangeConfig();
  await_counts(kNodes - 1);
  {
    const Prometheus prometheus;
    prometheus.AwaitData("count_over_time(lockstep_set_nodes[1m]) > 3");
    prometheus.AwaitEvaluation();
    EXPECT_FALSE(prometheus.HasData(R"(ALERTS{alertname="LockstepRolloutIsStuck"})"));
  }
  Patch("ConfiguredDaemonSet", "nova-compute", "spec: {rollout: {paused: true}}");
  ChangeConfig();
  await_counts(0);
  Prometheus().AwaitAlert("LockstepRolloutIsStuck");
}

TEST_F(MonitoringTest, MetricsAreDocumentedAndNameNoNode) {
  StartFleet();
  const std::string manual = ReadText("docs/operations.md");
  for (const std::string& name : kServers) {
    const std::string metrics = sandbox().Metrics(name);
    EXPECT_THAT(metrics, Not(HasSubstr("node-0"))) << name;
    for (const std::string_view line : absl::StrSplit(metrics, '\n')) {
      if (!line.starts_with("# TYPE ")) continue;
      const Args words = absl::StrSplit(line, ' ');
      EXPECT_TRUE(absl::StrContains(manual, "`" + words[2] + "`")) << words[2];
    }
  }
}

TEST_F(MonitoringTest, OneRequestIdRunsThroughGatewayAndService) {
  for (const std::string& name : kServers) sandbox().Restart(name, {"--log-level=debug"});
  StartFleet();
  for (const std::string service : {"naming", "amqp", "nodes"}) {
    Eventually("the gateway and " + service + " have logged the same id", [&] {
      const std::set<std::string> ours = RequestIds("gateway");
      return std::ranges::any_of(RequestIds(service), [&](auto& id) { return ours.contains(id); });
    });
  }
}

}  // namespace
}  // namespace lockstep::e2e
