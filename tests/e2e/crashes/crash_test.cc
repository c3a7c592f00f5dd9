// Kills the gateway and the amqp service at each of their writes.
//
// A workload's life is first played undisturbed, to learn the writes of each step. It is then
// played in many namespaces at once, each cut at another write. From its cut on, nothing that is
// written for a namespace lands. When all are cut, both processes are killed and started again, so
// each namespace is left exactly as a death at its write leaves it.

#include <iostream>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "lib/base/marks.h"
#include "lib/base/parallel.h"
#include "tests/e2e/faults_fixture/fixture.h"

namespace lockstep::e2e {
namespace {

// The `nth` write of one kind, such as "POST secrets", in one step.
struct Point {
  // How many of these there are depends on timing.
  bool IsReport() const { return kind.ends_with("/status") || kind.ends_with(" events"); }

  std::string kind;
  int nth = 0;
};

struct Cut {
  std::string ToString() const {
    return absl::StrCat(lands ? "after " : "before ", point.kind, " #", point.nth);
  }

  Point point;
  bool lands = false;
};

std::string KindOf(const ProxiedRequest& request, bool to_broker) {
  const std::vector<std::string> path =
      absl::StrSplit(request.path.substr(0, request.path.find('?')), '/');
  if (to_broker) return absl::StrCat(request.method, " broker ", path.at(2));
  const auto resource = std::ranges::find(path, "namespaces") + 2;
  return absl::StrCat(request.method, " ", *resource, path.back() == "status" ? "/status" : "");
}

// Follows the writes for each namespace, whose name is in every one's path. Thread-safe.
class Cutter {
 public:
  struct Lane {
    std::optional<Cut> cut;
    bool dead = false;
    std::vector<Point> writes;
  };
  using Lanes = std::map<std::string, Lane>;

  void Arm(Lanes lanes) {
    const absl::MutexLock lock(mu_);
    lanes_ = std::move(lanes);
  }

  Lanes lanes() {
    const absl::MutexLock lock(mu_);
    return lanes_;
  }

  Fault Judge(const ProxiedRequest& request, bool to_broker) {
    if (request.method == "GET" || absl::StrContains(request.path, "dryRun=")) return {};
    const absl::MutexLock lock(mu_);
    for (auto& [ns, lane] : lanes_) {
      if (!absl::StrContains(request.path, ns)) continue;
      // A refusal, since a worker that went on retrying would keep the other namespaces waiting.
      if (lane.dead) return {.status = 403, .body = R"({"kind": "Status", "reason": "Forbidden"})"};
      const std::string kind = KindOf(request, to_broker);
      const int nth = 1 + static_cast<int>(std::ranges::count(lane.writes, kind, &Point::kind));
      lane.writes.push_back({kind, nth});
      lane.dead = lane.cut && lane.cut->point.kind == kind && lane.cut->point.nth == nth;
      if (!lane.dead) return {};
      return {.drop_request = !lane.cut->lands, .drop_reply = lane.cut->lands};
    }
    if (!absl::StrContains(request.path, "reviews") && !lanes_.empty()) {
      ADD_FAILURE() << "a write that cannot be cut: " << request.method << " " << request.path;
    }
    return {};
  }

 private:
  absl::Mutex mu_;
  Lanes lanes_ ABSL_GUARDED_BY(mu_);
};

class CrashTest : public FaultTest {
 protected:
  struct Step {
    std::string name;
    std::function<void(const Cluster&)> begin;
    Goal goal;
    const char* leaving_node = "";
  };

  void SetUp() override {
    FaultTest::SetUp();
    api_.Intercept([this](const ProxiedRequest& r) { return cutter_.Judge(r, false); });
    management_.Intercept([this](const ProxiedRequest& r) { return cutter_.Judge(r, true); });
    AddNodes(2, kCompute);
    Crash();
  }

  void DeclareRabbit(const Cluster& cluster) {
    DeclareServer(cluster, {broker()}, management_.url(), "30s");
  }

  void CutEveryWrite(const std::vector<Step>& life) {
    std::vector<std::vector<Cut>> cuts;
    const Cluster first = AddLane(0);
    size_t most = 0;
    for (const Step& step : life) {
      cuts.push_back(Learn(step, first));
      most = std::max(most, cuts.back().size());
    }
    Label("Node", "node-1", "role", "compute");
    std::vector<Cluster> lanes = {first};
    for (size_t i = 1; i < most; ++i) lanes.push_back(AddLane(i));
    for (size_t i = 0; i < life.size(); ++i) {
      SCOPED_TRACE(life[i].name);
      Play(life[i], cuts[i], lanes);
    }
  }

 private:
  Cluster AddLane(size_t number) {
    const Cluster lane = AddNamespace(absl::StrFormat("%03d", number));
    DeclareDeployer(lane);
    checker().PlantIn(lane);
    return lane;
  }

  void Crash() {
    sandbox().Kill("gateway");
    sandbox().Kill("amqp");
    cutter_.Arm({});
    sandbox().Start("amqp");
    sandbox().Start("gateway", {"--kubeconfig=" + api_.WriteKubeconfig()});
  }

  std::vector<Cut> Learn(const Step& step, const Cluster& lane) {
    cutter_.Arm({{lane.ns(), {}}});
    checker().LetLeave(step.leaving_node);
    step.begin(lane);
    AwaitSettled(step.goal);
    std::vector<Cut> cuts;
    Cutter::Lanes learned = cutter_.lanes();
    for (const Point& point : learned[lane.ns()].writes) {
      cuts.insert(cuts.end(), {{point, false}, {point, true}});
    }
    if (cuts.empty()) throw Failure(step.name + " writes nothing");
    return cuts;
  }

  void Play(const Step& step, const std::vector<Cut>& cuts, const std::vector<Cluster>& lanes) {
    Cutter::Lanes armed;
    for (size_t i = 0; i < lanes.size(); ++i) armed[lanes[i].ns()].cut = cuts[i % cuts.size()];
    cutter_.Arm(armed);
    checker().LetLeave(step.leaving_node);
    ParallelFor(lanes.size(), 4, [&](size_t i) { step.begin(lanes[i]); });
    AwaitCuts(step.goal);
    const Cutter::Lanes outcome = cutter_.lanes();
    Crash();

    std::set<std::string> made;
    for (const auto& [ns, lane] : outcome) {
      if (lane.dead) made.insert(lane.cut->ToString());
    }
    // A run may need fewer reports or retries than the first did, but no fewer kinds of write.
    for (const Cut& cut : cuts) {
      if (made.contains(cut.ToString())) continue;
      std::cout << step.name << ": no run was cut " << cut.ToString() << "\n";
      EXPECT_TRUE(cut.point.IsReport() || cut.point.nth > 1);
    }
    std::cout << step.name << ": cut at " << made.size() << " of " << cuts.size() << " points\n";
    try {
      ExpectRest(step.goal);
    } catch (const Failure&) {
      for (const auto& [ns, lane] : outcome) {
        std::cerr << ns << ": " << lane.cut->ToString() << "\n";
      }
      throw;
    }
  }

  void AwaitCuts(const Goal& goal) {
    Eventually("each run is cut, or has ended with fewer writes", [&] {
      absl::SleepFor(absl::Milliseconds(500));
      std::map<std::string, Objects> survey = Survey(ns());
      const Violations unsettled = Unsettled(survey, {broker()});
      for (const auto& [name, lane] : cutter_.lanes()) {
        if (!lane.dead && (!goal(survey[name]) ||
                           std::ranges::count(unsettled, name, &Violation::name_space) > 0)) {
          throw Failure(absl::StrCat(name, " is not yet cut ", lane.cut->ToString()));
        }
      }
      return true;
    });
  }

  Cutter cutter_;
  HttpProxy api_ = HttpProxy::ForGateway();
  HttpProxy management_{broker().management_url};
};

// There are `count` pods, and the username of each matches.
auto Holding(size_t count, const std::string& pattern) {
  return [=](const Objects& objects) {
    const std::vector<std::string> users = HeldUsers(objects);
    return users.size() == count &&
           ::testing::Matches(::testing::Each(::testing::ContainsRegex(pattern)))(users);
  };
}

// Only the admin Secret and the foreign one are left.
bool IsEmptied(const Objects& objects) {
  return std::ranges::all_of(
      objects, [](const auto& kind) { return kind.first == "Secret" && kind.second.size() <= 2; });
}

TEST_F(CrashTest, ASetIsCreatedRenamedRotatedShrunkAndDeleted) {
  const char* kind = "ConfiguredDaemonSet";
  CutEveryWrite({
      {"creation",
       [&](const Cluster& lane) {
         DeclareRabbit(lane);
         DeclareAgent(lane);
       },
       Holding(2, "-node-[01]$")},
      {"rename",
       [&](const Cluster& lane) {
         lane.Patch(kind, "agent", R"(spec: {amqpUser: {user: "$NS-{{ node.name }}-new"}})");
       },
       Holding(2, "-new$")},
      {"removal of a node", [&](const Cluster&) { Label("Node", "node-1", "role", nullptr); },
       Holding(1, "-node-0-new$"), "node-1"},
      {"rotation", [&](const Cluster& lane) { lane.Annotate(kind, "agent", marks::kRotate, "1"); },
       Holding(1, "-new-.+$")},
      {"deletion",
       [&](const Cluster& lane) {
         lane.Delete(kind, "agent");
         lane.Delete("AMQPServer", "rabbit");
       },
       IsEmptied},
  });
}

TEST_F(CrashTest, ASetWithNodeResourcesTakesOverIsCordonedAndIsDeleted) {
  Label("Node", "node-0", "only", "this");
  const auto cordon = [&](bool on) {
    return [=, this](const Cluster&) {
      PatchObject("Node", "node-0", {{"spec", {{"unschedulable", on}}}});
    };
  };
  const auto has_pods = [](size_t count, int drained) {
    return [=](const Objects& objects) {
      return objects.contains("Pod") && objects.at("Pod").size() == count &&
             std::ranges::count_if(objects.at("Pod"), IsDrained) == drained;
    };
  };
  CutEveryWrite({
      {"an old pod",
       [&](const Cluster& lane) {
         DeclareRabbit(lane);
         lane.Apply(
             R"({apiVersion: v1, kind: Pod, metadata: {name: old, labels: {old-pod-of: agent}},
                        spec: {nodeName: node-0, containers: [{name: c, image: old}]}})");
       },
       has_pods(1, 0)},
      {"takeover",
       [&](const Cluster& lane) {
         DeclareAgent(lane, absl::StrCat(kFurtherPrerequisites, R"(
amqpUser: null
template: {spec: {nodeSelector: {only: this}}}
configs: [{name: conf, files: {agent.conf: "transport_url = {{ amqp.notify.transport_url }}"}}]
takeOver: {selector: {matchLabels: {old-pod-of: agent}}}
)"));
       },
       Holding(1, "-notify$")},
      {"cordon", cordon(true), has_pods(2, 1)},
      {"uncordon", cordon(false), has_pods(1, 0)},
      {"deletion",
       [&](const Cluster& lane) {
         lane.Delete("ConfiguredDaemonSet", "agent");
         lane.Delete("AMQPServer", "rabbit");
       },
       [](const Objects& objects) {
         if (!IsEmptied(objects)) return false;
         const Cluster lane(objects.at("Secret").front()["metadata"]["namespace"]);
         return !lane.Exists("ConfigMap", "own-node-0") && lane.List("PodDisruptionBudget").empty();
       }},
  });
}

TEST_F(CrashTest, AManifestSetIsCreatedRotatedReplacedAndDeleted) {
  CutEveryWrite({
      {"creation of its user",
       [&](const Cluster& lane) {
         DeclareRabbit(lane);
         DeclareApiUser(lane);
       },
       [](const Objects& objects) { return objects.contains("AMQPUser"); }},
      {"creation", [](const Cluster& lane) { DeclareApi(lane); }, Holding(1, "-api$")},
      {"rotation",
       [](const Cluster& lane) { lane.Annotate("AMQPUser", "api", marks::kRotate, "1"); },
       Holding(1, "-api-.+$")},
      {"replacement", [](const Cluster& lane) { DeclareApi(lane, 2); },
       [](const Objects& objects) {
         if (HeldUsers(objects).size() != 1) return false;
         const Json& pod = objects.at("Pod").front()["metadata"];
         const Json map = Cluster(pod["namespace"]).Get("ConfigMap", "edition");
         return pod["labels"]["edition"] == "e2" && StringAt(map, "data", "edition") == "e2";
       }},
      {"deletion",
       [](const Cluster& lane) {
         lane.Delete("ManifestSet", "api");
         lane.Delete("AMQPUser", "api");
         lane.Delete("AMQPServer", "rabbit");
       },
       IsEmptied},
  });
}

}  // namespace
}  // namespace lockstep::e2e
