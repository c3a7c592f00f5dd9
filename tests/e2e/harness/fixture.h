// The fixture of every end-to-end test. A suite includes only this header, and proxy.h if needed.
//
//   class NamingTest : public E2eTest {
//    protected:
//     NamingTest() : E2eTest({"apiserver", "naming"}) {}
//   };
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tests/e2e/harness/cluster.h"
#include "tests/e2e/harness/command.h"
#include "tests/e2e/harness/journal.h"
#include "tests/e2e/harness/sandbox.h"
#include "tests/e2e/harness/wait.h"

namespace lockstep::e2e {

// Annotations that steer the simulator when set to "true". See docs/sandbox.md.
inline constexpr const char* kNodeDown = "sandbox.lockstep.dev/down";
inline constexpr const char* kPodReconnects = "sandbox.lockstep.dev/reconnect";
inline constexpr const char* kPodStuck = "sandbox.lockstep.dev/stuck";
inline constexpr const char* kPodUnready = "sandbox.lockstep.dev/unready";

// The labels of the nodes that the examples and the suites' sets select.
inline const StringMap kCompute = {{"role", "compute"}};

// After this long without a write, the gateway has ended its work. It holds a set's progress back
// for up to a second, so a shorter pause says nothing.
inline constexpr absl::Duration kLull = absl::Seconds(2);

// Each test gets a new namespace, no nodes, empty brokers and a newly started gateway, whatever the
// last test did. A failed test prints its resources, Events and the end of our servers' logs. One
// of our servers ending unasked fails the test.
class E2eTest : public ::testing::Test, public Cluster {
 protected:
  // `processes` are those that the test needs (see Sandbox); by default, all. Pods need the
  // controller-manager, the scheduler and the simulator.
  explicit E2eTest(std::vector<std::string> processes = {});
  void SetUp() override;
  void TearDown() override;

  static Sandbox& sandbox() { return Sandbox::Get(); }
  static Broker broker() { return sandbox().GetBroker(); }
  // The start of this test.
  const Mark& start() const { return *start_; }

  // A further namespace, "`ns()`-`suffix`".
  Cluster AddNamespace(std::string_view suffix);

  // Both return once the nodes are Ready and untainted. AddNodes names them `prefix`-0 and so on.
  void AddNode(const std::string& name, const StringMap& labels = {});
  std::vector<std::string> AddNodes(int count, const StringMap& labels = {},
                                    std::string_view prefix = "node");
  // Returns once the node's status shows it.
  void SetNodeDown(const std::string& name, bool down = true);

  // Applies an AMQPServer for `target` that is checked every second, and the Secret `name`-admin
  // that it refers to. `spec` is merged into its spec. Does not wait.
  void AddServer(const std::string& name = "rabbit", const Json& spec = Json::object(),
                 const Broker& target = broker());

  // Each waits for a status that has seen the current generation, and returns the object.
  Json AwaitReady(std::string_view kind, std::string_view name);
  // An empty `reason` matches any.
  Json AwaitCondition(std::string_view kind, std::string_view name, std::string_view type,
                      std::string_view status, std::string_view reason = "");
  // Waits until Ready is not true and has this reason, and returns its message.
  std::string AwaitReason(std::string_view kind, std::string_view name, std::string_view reason);
  void AwaitGone(std::string_view kind, std::string_view name);

  // The bound pods that are not being deleted. Throws if a node has two.
  std::map<std::string, Json> PodsByNode(std::string_view label_selector = "");

  // Waits for a lull in the gateway's writes, then expects none for `period`.
  void ExpectQuiet(absl::Duration period = absl::Seconds(3));

  // With a KUBECONFIG whose context has this test's namespace.
  Output Kubectl(Args args, const std::string& input = "");
  Output Lockstep(Args args, const std::string& input = "");
  const std::string& kubeconfig() const { return kubeconfig_; }
  // Calls `method`, such as "lockstep.nodes.v1.Inventory/GetNode", on the process `service`.
  static Output Grpcurl(const std::string& service, const std::string& method, const Json& request);

 private:
  bool Runs(const std::string& process) const;
  void CreateNamespace(const std::string& name);
  void CreateNodes(const std::vector<std::string>& names, const StringMap& labels);
  void PrintDiagnosis();
  void ClearCluster();

  std::vector<std::string> processes_;
  std::vector<std::string> namespaces_;
  std::map<std::string, size_t> log_offsets_;
  std::optional<Mark> start_;
  std::string kubeconfig_;
};

}  // namespace lockstep::e2e
