#include "tests/e2e/harness/fixture.h"

#include <iostream>
#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "lib/base/crypto.h"
#include "lib/base/parallel.h"
#include "lib/base/text.h"

namespace lockstep::e2e {
namespace {

constexpr size_t kMostShown = 25;

bool IsOurServer(const Json& process) { return process.contains("metrics_url"); }
bool IsBroker(const Json& process) { return process.contains("management_url"); }

std::vector<std::string> LockstepKinds() {
  const Json list =
      ParseJson(Cluster::Request("GET", "/apis/lockstep.dev/v1").body).value_or(nullptr);
  std::vector<std::string> kinds;
  for (const Json& resource : At(list, "resources")) {
    if (!StringAt(resource, "name").ends_with("/status")) kinds.push_back(resource["kind"]);
  }
  return kinds;
}

// Prints the last few.
template <typename T>
void PrintSection(std::string_view title, const std::vector<T>& lines) {
  if (lines.empty()) return;
  std::cerr << "--- " << title << " (" << lines.size() << ")\n";
  for (const T& line : std::span(lines).last(std::min(lines.size(), kMostShown))) {
    std::cerr << "  " << line << "\n";
  }
}

template <typename Describe>
void PrintObjects(const Cluster& cluster, const std::string& kind, const Describe& describe) {
  std::vector<std::string> lines;
  for (const Json& object : cluster.List(kind)) {
    const bool deleted = !At(object, "metadata", "deletionTimestamp").is_null();
    lines.push_back(absl::StrCat(NameOf(object), deleted ? " (deleted) " : " ", describe(object)));
  }
  PrintSection(absl::StrCat(kind, " in ", cluster.ns()), lines);
}

void PrintNamespace(const Cluster& cluster) {
  for (const std::string& kind : LockstepKinds()) {
    PrintObjects(cluster, kind, [](const Json& object) {
      return absl::StrCat("generation ", DumpJson(At(object, "metadata", "generation")), " ",
                          Abbreviate(DumpJson(At(object, "status")), 1500));
    });
  }
  PrintObjects(cluster, "Pod", [](const Json& pod) {
    return absl::StrJoin({StringAt(pod, "spec", "nodeName"), StringAt(pod, "status", "phase"),
                          std::string(IsReady(pod) ? "ready" : "unready"),
                          StringAt(ConditionOf(pod, "PodScheduled"), "message"),
                          StringAt(ConditionOf(pod, "Ready"), "message")},
                         " ");
  });
  PrintObjects(cluster, "Secret", [](const Json&) { return ""; });
  PrintObjects(cluster, "Event", [](const Json& event) {
    return absl::StrCat(StringAt(event, "reason"), ": ", StringAt(event, "message"));
  });
}

}  // namespace

E2eTest::E2eTest(std::vector<std::string> processes)
    : Cluster("test-" + RandomSuffix(6)), processes_(std::move(processes)) {
  if (processes_.empty()) {
    processes_ = {"controller-manager",
                  "scheduler",
                  "simulator",
                  "rabbitmq",
                  "naming",
                  "amqp",
                  "nodes",
                  "gateway"};
  }
}

void E2eTest::SetUp() {
  const Json state = sandbox().State();
  for (const auto& [name, process] : state["processes"].items()) {
    const std::string& log = StringAt(process, "log");
    log_offsets_[name] = std::filesystem::exists(log) ? std::filesystem::file_size(log) : 0;
  }
  start_.emplace();
  sandbox().Ensure(processes_);
  if (!Runs("apiserver")) return;
  CreateNamespace(ns());
  Json config = Json::parse(ReadText(StringAt(state, "kubeconfig")));
  config["contexts"][0]["context"]["namespace"] = ns();
  kubeconfig_ = WriteFile(NewFolder() / "kubeconfig", DumpJson(config));
}

void E2eTest::TearDown() {
  const Json processes = sandbox().State()["processes"];
  for (const auto& [name, process] : processes.items()) {
    EXPECT_NE(process["state"], "exited") << name << " ended with " << At(process, "exit_code");
    if (process["state"] == "frozen") sandbox().Thaw(name);
    // With the gateway gone, nothing that the test left behind can resist or slow the clean-up.
    if (name.starts_with("gateway") || process["state"] == "exited") sandbox().Kill(name);
  }
  if (!namespaces_.empty()) sandbox().Ensure({"apiserver"});
  if (HasFailure()) PrintDiagnosis();
  if (!namespaces_.empty()) ClearCluster();
  for (const auto& [name, process] : processes.items()) {
    if (!IsBroker(process)) continue;
    if (process.contains("exit_code")) sandbox().Start(name);
    if (Runs(name)) Broker(process).Clear();
  }
}

bool E2eTest::Runs(const std::string& process) const {
  return sandbox().Process(process)["state"] == "running";
}

void E2eTest::PrintDiagnosis() {
  for (const std::string& name : namespaces_) PrintNamespace(Cluster(name));
  PrintSection("the gateway's writes", start().GatewayWrites());
  PrintSection("refused logins", start().Logins("refused"));
  const Json processes = sandbox().State()["processes"];
  for (const auto& [name, process] : processes.items()) {
    if (!IsOurServer(process) && name != "simulator") continue;
    const std::string& log = StringAt(process, "log");
    PrintSection<std::string>(
        log, absl::StrSplit(ReadText(log, log_offsets_[name]), '\n', absl::SkipEmpty()));
  }
}

void E2eTest::ClearCluster() {
  // One by one, since deleting a collection of thousands can outlast the API server's time limit.
  const auto delete_all = [](const Cluster& cluster, std::string_view kind) {
    const std::vector<std::string> names = cluster.Names(kind);
    ParallelFor(names.size(), 8, [&](size_t i) {
      Request("DELETE", cluster.Path(kind, names[i]), R"({"gracePeriodSeconds": 0})");
    });
  };
  for (const std::string& name : namespaces_) {
    Delete("Namespace", name);
    const Cluster cluster(name);
    delete_all(cluster, "Pod");
    const auto release = [&](std::string_view kind, const std::vector<std::string>& held) {
      ParallelFor(held.size(), 8, [&](size_t i) {
        Request("PATCH", cluster.Path(kind, held[i]), R"({"metadata": {"finalizers": null}})",
                "application/merge-patch+json");
      });
    };
    for (const std::string& kind : LockstepKinds()) {
      delete_all(cluster, kind);
      release(kind, cluster.Names(kind));
    }
    // The next test's gateway would otherwise do this, at a time when it should write nothing.
    release("Secret", cluster.Names("Secret", "lockstep.dev/guards-children"));
  }
  delete_all(*this, "Node");
  if (!Runs("simulator")) return;
  // Otherwise the next test could see these pods refused, once their users are gone.
  Eventually("the test's pods have logged out", [&] {
    std::map<std::string, bool> connected;
    for (const Login& login : start().Logins()) {
      connected[login.name_space + "/" + login.pod] = login.event == "login";
    }
    return std::ranges::none_of(connected, [](const auto& pod) { return pod.second; });
  });
}

void E2eTest::CreateNamespace(const std::string& name) {
  Create({{"apiVersion", "v1"}, {"kind", "Namespace"}, {"metadata", {{"name", name}}}});
  namespaces_.push_back(name);
  // Pods are refused until it exists. The controller manager may be quicker, or not be running.
  Request("POST", Cluster(name).Path("ServiceAccount"), R"({"metadata": {"name": "default"}})");
}

Cluster E2eTest::AddNamespace(std::string_view suffix) {
  CreateNamespace(absl::StrCat(ns(), "-", suffix));
  return Cluster(namespaces_.back());
}

void E2eTest::CreateNodes(const std::vector<std::string>& names, const StringMap& labels) {
  ParallelFor(names.size(), 8, [&](size_t i) {
    Create({{"apiVersion", "v1"},
            {"kind", "Node"},
            {"metadata", {{"name", names[i]}, {"labels", labels}}}});
  });
  for (const std::string& name : names) {
    Eventually("the simulator has started node " + name, [&] {
      const Json node = Get("Node", name);
      return IsReady(node) && At(node, "spec", "taints").empty();
    });
  }
}

void E2eTest::AddNode(const std::string& name, const StringMap& labels) {
  CreateNodes({name}, labels);
}

std::vector<std::string> E2eTest::AddNodes(int count, const StringMap& labels,
                                           std::string_view prefix) {
  std::vector<std::string> names(count);
  for (int i = 0; i < count; ++i) names[i] = absl::StrCat(prefix, "-", i);
  CreateNodes(names, labels);
  return names;
}

void E2eTest::SetNodeDown(const std::string& name, bool down) {
  Annotate("Node", name, kNodeDown, down ? Json("true") : Json());
  Eventually("the status of node " + name + " follows",
             [&] { return IsReady(Get("Node", name)) != down; });
}

void E2eTest::AddServer(const std::string& name, const Json& spec, const Broker& target) {
  ApplyObject({{"apiVersion", "v1"},
               {"kind", "Secret"},
               {"metadata", {{"name", name + "-admin"}}},
               {"stringData", {{"username", target.username}, {"password", target.password}}}});
  Json merged = {
      {"management",
       {{"url", target.management_url}, {"credentialsSecretRef", {{"name", name + "-admin"}}}}},
      {"amqp", {{"hosts", Json::array({target.address})}}},
      {"checkInterval", "1s"}};
  merged.merge_patch(spec);
  ApplyObject({{"apiVersion", "lockstep.dev/v1"},
               {"kind", "AMQPServer"},
               {"metadata", {{"name", name}}},
               {"spec", merged}});
}

Json E2eTest::AwaitCondition(std::string_view kind, std::string_view name, std::string_view type,
                             std::string_view status, std::string_view reason) {
  Json object;
  Eventually(absl::StrCat(kind, " ", name, " has ", type, "=", status, " ", reason), [&] {
    object = Get(kind, name);
    const Json& condition = ConditionOf(object, type);
    const std::optional<int64_t> observed = IntAt(object, "status", "observedGeneration");
    return (!observed || observed == IntAt(object, "metadata", "generation")) &&
           condition.is_object() && (status.empty() || StringAt(condition, "status") == status) &&
           (reason.empty() || StringAt(condition, "reason") == reason);
  });
  return object;
}

Json E2eTest::AwaitReady(std::string_view kind, std::string_view name) {
  return AwaitCondition(kind, name, "Ready", "True");
}

std::string E2eTest::AwaitReason(std::string_view kind, std::string_view name,
                                 std::string_view reason) {
  const Json ready = ConditionOf(AwaitCondition(kind, name, "Ready", "", reason), "Ready");
  EXPECT_NE(StringAt(ready, "status"), "True") << kind << " " << name;
  return StringAt(ready, "message");
}

void E2eTest::AwaitGone(std::string_view kind, std::string_view name) {
  Eventually(absl::StrCat(kind, " ", name, " is gone"), [&] { return !Exists(kind, name); });
}

std::map<std::string, Json> E2eTest::PodsByNode(std::string_view label_selector) {
  std::map<std::string, Json> pods;
  for (const Json& pod : List("Pod", label_selector)) {
    const std::string& node = StringAt(pod, "spec", "nodeName");
    if (node.empty() || !At(pod, "metadata", "deletionTimestamp").is_null()) continue;
    // Not a Failure, which Eventually() would forgive.
    if (!pods.emplace(node, pod).second) throw std::logic_error("two pods are on node " + node);
  }
  return pods;
}

void E2eTest::ExpectQuiet(absl::Duration period) {
  const auto writes_during = [](absl::Duration duration) {
    const Mark mark;
    absl::SleepFor(duration);
    return mark.GatewayWrites();
  };
  Eventually("the gateway stops writing", [&] { return writes_during(kLull).empty(); });
  EXPECT_THAT(writes_during(period), ::testing::IsEmpty()) << "the gateway wrote at rest";
}

Output E2eTest::Kubectl(Args args, const std::string& input) {
  args.insert(args.begin(), "kubectl");
  return RunCommand(args, {.input = input, .env = {{"KUBECONFIG", kubeconfig_}}});
}

Output E2eTest::Lockstep(Args args, const std::string& input) {
  args.insert(args.begin(), "lockstep");
  return RunCommand(args, {.input = input, .env = {{"KUBECONFIG", kubeconfig_}}});
}

Output E2eTest::Grpcurl(const std::string& service, const std::string& method,
                        const Json& request) {
  return RunCommand({"grpcurl", "-plaintext", "-d", "@", sandbox().Address(service), method},
                    {.input = DumpJson(request)});
}

}  // namespace lockstep::e2e

int main(int argc, char** argv) {
  ::testing::InitGoogleMock(&argc, argv);
  const int result = RUN_ALL_TESTS();
  lockstep::e2e::Sandbox::Shutdown();
  if (result == 0) {
    std::filesystem::remove_all(lockstep::e2e::Workspace());
  } else {
    std::cerr << "The sandbox's logs are in " << lockstep::e2e::Workspace().string() << "\n";
  }
  return result;
}
