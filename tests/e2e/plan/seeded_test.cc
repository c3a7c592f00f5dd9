// Plans random changes to a random fleet, applies each, and compares what happens with the plan.
// LOCKSTEP_PLAN_SEED and LOCKSTEP_PLAN_ROUNDS choose another run, or a longer one.
#include <cstdlib>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "re2/re2.h"
#include "tests/e2e/daemonset_fixture/fixture.h"
#include "tests/support/yaml.h"

namespace lockstep::e2e {
namespace {

constexpr int kNodes = 7;

int Setting(const char* name, int fallback) {
  const char* text = std::getenv(name);
  return text == nullptr ? fallback : std::stoi(text);
}

// The manifests, as they would be in Git.
class Repository {
 public:
  explicit Repository(int seed) : random_(seed) {
    for (int i = 0; i < kNodes; ++i) {
      Json& node = nodes_.emplace_back(Yaml("{apiVersion: v1, kind: Node}"));
      node["metadata"] = {{"name", absl::StrCat("node-", i)},
                          {"labels", {{"role", Pick(4) > 0 ? "compute" : "x"}, {"rack", Rack()}}}};
    }
  }

  std::string Text() const {
    std::string text = DumpJson(set_) + DumpJson(secret_) + DumpJson(config_map_);
    for (const Json& node : nodes_) text += DumpJson(node);
    return text;
  }

  // Every kind of edit comes once before any comes again.
  std::string Edit() {
    if (due_.empty()) {
      for (const auto& [name, edit] : edits_) due_.push_back(name);
      for (size_t i = 1; i < due_.size(); ++i) std::swap(due_[i], due_[Pick(i + 1)]);
    }
    std::string name = std::move(due_.back());
    due_.pop_back();
    edits_.at(name)();
    return name;
  }

 private:
  size_t Pick(size_t count) { return random_() % count; }
  std::string Rack() { return std::string(1, "abc"[Pick(3)]); }
  std::string Fresh() { return absl::StrCat("v", ++serial_); }
  Json& Labels() { return nodes_[Pick(kNodes)]["metadata"]["labels"]; }
  Json SomeNode() { return Json::array({absl::StrCat("node-", Pick(kNodes))}); }
  void Toggle(const char* field, const Json& value) {
    set_["spec"].merge_patch({{field, set_["spec"].contains(field) ? Json() : value}});
  }
  void Override(Json entry) {
    entry["selector"]["matchLabels"]["rack"] = Rack();
    set_["spec"]["overrides"].push_back(std::move(entry));
  }

  std::mt19937 random_;
  int serial_ = 0;
  std::vector<std::string> due_;
  std::vector<Json> nodes_;
  Json secret_ = Yaml("{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {pw: v0}}");
  Json config_map_ =
      Yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: site}, data: {k: v0}}");
  Json set_ = Yaml(R"(
apiVersion: lockstep.dev/v1
kind: ConfiguredDaemonSet
metadata: {name: agent}
spec:
  template:
    spec:
      nodeSelector: {role: compute}
      containers: [{name: agent, image: "agent:1"}]
      volumes: [{name: c, secret: {secretName: conf}}]
  amqpUser:
    serverRef: {name: rabbit}
    user: "u-{{ node.name }}"
    vhosts: [{name: /, permissions: {configure: .*, write: .*, read: .*}}]
  values: {workers: v0}
  valuesFrom: [{name: db, secretRef: {name: db}}, {name: site, configMapRef: {name: site}}]
  configs:
  - name: conf
    files:
      agent.conf: |
        transport_url = {{ amqp.transport_url }}
        workers = {{ values.workers }}
        {% if node.labels.rack == "a" %}db = {{ values.db.pw }}{% endif %}
        {% if node.labels.rack == "b" %}site = {{ values.site.k }}{% endif %}
  rollout: {maxUnavailable: 100%}
  removalLimit: 100
)");
  const std::map<std::string, std::function<void()>> edits_ = {
      {"value", [this] { set_["spec"]["values"]["workers"] = Fresh(); }},
      {"unused value", [this] { set_["spec"]["values"]["unused"] = Fresh(); }},
      {"value of a rack", [this] { Override({{"values", {{"workers", Fresh()}}}}); }},
      {"image of a rack",
       [this] { Override({{"containers", {{{"name", "agent"}, {"image", Fresh()}}}}}); }},
      {"secret", [this] { secret_["stringData"]["pw"] = Fresh(); }},
      {"config map", [this] { config_map_["data"]["k"] = Fresh(); }},
      {"rack", [this] { Labels()["rack"] = Rack(); }},
      {"role",
       [this] {
         for (int i = 0; i < 2; ++i) {
           Json& role = Labels()["role"];
           role = role == "x" ? "compute" : "x";
         }
       }},
      {"rights",
       [this] { set_["spec"]["amqpUser"]["vhosts"][0]["permissions"]["read"] = Fresh() + "|.*"; }},
      {"username", [this] { set_["spec"]["amqpUser"]["user"] = Fresh() + "-{{ node.name }}"; }},
      {"rotation", [this] { set_["metadata"]["annotations"]["lockstep.dev/rotate"] = Fresh(); }},
      {"restart", [this] { set_["metadata"]["annotations"]["lockstep.dev/restart"] = Fresh(); }},
      {"further user",
       [this] {
         Toggle("amqpUsers",
                Yaml("[{as: more, spec: {serverRef: {name: rabbit}, user: 'm-{{ node.name }}'}}]"));
       }},
      {"hold", [this] { set_["spec"]["heldNodes"] = SomeNode(); }},
      {"revocation", [this] { set_["spec"]["revokedNodes"] = SomeNode(); }}};
};

class SeededTest : public DaemonSetTest {
 protected:
  struct State {
    StringMap pods;
    // From each broker user to its pattern for reading.
    StringMap users;
  };

  State Observe() {
    State state{.pods = PodUids()};
    for (const std::string& user : broker().Users()) state.users[user];
    for (const Json& rights : broker().Get("permissions")) {
      const auto user = state.users.find(StringAt(rights, "user"));
      if (user != state.users.end()) user->second = StringAt(rights, "read");
    }
    return state;
  }

  // A node counts as soon as one of its users has gone, so this waits for the others.
  bool IsAtRest(const State& state) {
    const std::vector<Json> users = List("AMQPUser");
    return std::ranges::all_of(users, IsReady) && users.size() == state.users.size() &&
           ReadyPods(kChildren).size() == state.pods.size();
  }

  // The nodes that are named in the keys which came, changed their value, and went.
  static Json Compare(const StringMap& before, const StringMap& after,
                      const std::array<const char*, 3>& names) {
    std::array<NodeNames, 3> nodes;
    const auto add = [&](size_t list, const std::string& key) {
      std::string node;
      RE2::PartialMatch(key, "(node-\\d)", &node);
      nodes[list].insert(node);
    };
    for (const auto& [key, value] : after) {
      if (!before.contains(key)) add(0, key);
      if (before.contains(key) && before.at(key) != value) add(1, key);
    }
    for (const auto& [key, value] : before) {
      if (!after.contains(key)) add(2, key);
    }
    return {{names[0], nodes[0]}, {names[1], nodes[1]}, {names[2], nodes[2]}};
  }

  static Json Happened(const State& before, const State& after) {
    Json nodes = Compare(before.pods, after.pods, {"added", "restarted", "removed"});
    nodes["failed"] = Json::array();
    return {nodes, Compare(before.users, after.users, {"issued", "changed", "retired"})};
  }
};

TEST_F(SeededTest, ExactlyThePlannedNodesRestartAndThePlannedUsersComeAndGo) {
  const int seed = Setting("LOCKSTEP_PLAN_SEED", 1);
  Repository repository(seed);
  AddServer();
  // Each round starts from what the last one expected, so a late surprise fails the next.
  State state;
  for (int round = 0; round <= Setting("LOCKSTEP_PLAN_ROUNDS", 5); ++round) {
    std::vector<std::string> edits;
    while (round > 0 && edits.size() < 3) edits.push_back(repository.Edit());
    const Output planned = Lockstep({"plan", "-f", "-", "-o", "json"}, repository.Text());
    ASSERT_LT(planned.exit_code, 2) << planned;
    const Json set = Json::parse(planned.out)["sets"].at(0);
    const Json expected = {set["nodes"], set["users"]};
    std::cout << "Seed " << seed << ", " << absl::StrJoin(edits, " + ") << ": " << expected << '\n';

    // A plan is for the input as a whole, and a running gateway could act on half of it.
    sandbox().Stop("gateway");
    Lockstep({"apply", "-f", "-"}, repository.Text()).Checked();
    sandbox().Start("gateway");
    AwaitSet();
    State now;
    Eventually("the plan has come true", [&] {
      const Json happened = Happened(state, now = Observe());
      if (happened != expected) throw Failure("so far: " + DumpJson(happened));
      return IsAtRest(now);
    });
    state = now;
  }
  ExpectQuiet(absl::Seconds(1));
  EXPECT_EQ(Happened(state, Observe()), Happened(state, state));
  EXPECT_THAT(Lockstep({"plan", "-f", "-"}, repository.Text()).Checked(),
              ::testing::Not(::testing::HasSubstr("Already due")));
}

}  // namespace
}  // namespace lockstep::e2e
