// What the fault suites share: two workloads to break, and the checker's verdict on them.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tests/e2e/faults_fixture/checker.h"
#include "tests/e2e/harness/proxy.h"

namespace lockstep::e2e {

// The AMQPServer "rabbit". Pods may use any of `brokers`; the first is managed through `url`.
void DeclareServer(const Cluster& cluster, const std::vector<Broker>& brokers,
                   const std::string& url, const std::string& check_interval);
// The ConfiguredDaemonSet "agent", with a user "NAMESPACE-NODE" on each compute node.
// `changes` is merged into its spec, as YAML.
void DeclareAgent(const Cluster& cluster, std::string_view changes = "{}");
// Such changes: a further user, and a ConfigMap for each node that is read back. They need
// DeclareDeployer().
inline constexpr const char* kFurtherPrerequisites = R"(
amqpUsers: [{as: notify, spec: {serverRef: {name: rabbit}, user: "$NS-{{ node.name }}-notify"}}]
serviceAccountName: deployer
nodeResources:
- apiVersion: v1
  kind: ConfigMap
  metadata: {name: "own-{{ node.name }}"}
  data: {workers: "{{ values.workers }}"}
valuesFrom: [{name: own, configMapRef: {name: "own-{{ node.name }}"}}]
)";
// The AMQPUser "api", named "NAMESPACE-api" on the broker.
void DeclareApiUser(const Cluster& cluster);
// The ManifestSet "api", which needs DeclareDeployer(): a Deployment whose config holds that user.
// A new `edition` changes its selector and an immutable ConfigMap, so both have to be replaced.
void DeclareApi(const Cluster& cluster, int edition = 1);

// The broker username that each pod holds.
std::vector<std::string> HeldUsers(const Objects& objects);

// Every test ends with the checker's verdict.
class FaultTest : public E2eTest {
 protected:
  using Goal = std::function<bool(const Objects&)>;

  void SetUp() override;
  void TearDown() override;

  // Gives the verdict so far, if there is a checker, and starts another.
  void StartChecker(std::vector<Broker> brokers = {broker()});
  // Expects that no rule was broken, and stops the checker.
  void ExpectRulesHeld();
  Checker& checker() { return *checker_; }
  // Stops the checker, and leaves the verdict to the caller.
  Violations TakeViolations();

  // Waits until nothing is Unsettled(), and each namespace meets `goal`.
  void AwaitSettled(const Goal& goal = nullptr);
  // Settles, and expects no further write.
  void ExpectRest(const Goal& goal = nullptr);

 private:
  std::vector<Broker> brokers_;
  std::optional<Checker> checker_;
};

}  // namespace lockstep::e2e
