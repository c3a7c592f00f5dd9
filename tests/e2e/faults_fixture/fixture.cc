#include "tests/e2e/faults_fixture/fixture.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "lib/base/marks.h"
#include "tests/support/yaml.h"

namespace lockstep::e2e {

void DeclareServer(const Cluster& cluster, const std::vector<Broker>& brokers,
                   const std::string& url, const std::string& check_interval) {
  Json hosts;
  for (const Broker& broker : brokers) hosts.push_back(broker.address);
  cluster.Apply(absl::StrReplaceAll(R"(
apiVersion: v1
kind: Secret
metadata: {name: admin}
stringData: {username: $USER, password: $PASSWORD}
---
apiVersion: lockstep.dev/v1
kind: AMQPServer
metadata: {name: rabbit}
spec:
  management: {url: "$URL", credentialsSecretRef: {name: admin}}
  amqp: {hosts: $HOSTS}
  checkInterval: $INTERVAL
)",
                                    {{"$USER", brokers.front().username},
                                     {"$PASSWORD", brokers.front().password},
                                     {"$URL", url},
                                     {"$HOSTS", DumpJson(hosts)},
                                     {"$INTERVAL", check_interval}}));
}

void DeclareAgent(const Cluster& cluster, std::string_view changes) {
  std::vector<Json> documents = cluster.Parse(R"(
apiVersion: lockstep.dev/v1
kind: ConfiguredDaemonSet
metadata: {name: agent}
spec:
  template:
    spec:
      nodeSelector: {role: compute}
      containers: [{name: agent, image: "agent:1", volumeMounts: [{name: c, mountPath: /etc/c}]}]
      volumes: [{name: c, secret: {secretName: conf}}]
  amqpUser: {serverRef: {name: rabbit}, user: "$NS-{{ node.name }}"}
  values: {workers: 0}
  configs:
  - name: conf
    files:
      agent.conf: |
        workers = {{ values.workers }}
        transport_url = {{ amqp.transport_url }}
  removalLimit: 1000
  drain:
    jobTemplate: {spec: {template: {spec: {containers: [{name: drain, image: "drain:1"}]}}}}
)");
  documents.front()["spec"].merge_patch(
      Yaml(absl::StrReplaceAll(changes, {{"$NS", cluster.ns()}})));
  cluster.ApplyObject(documents.front());
}

void DeclareApiUser(const Cluster& cluster) {
  cluster.Apply(R"(
apiVersion: lockstep.dev/v1
kind: AMQPUser
metadata: {name: api}
spec:
  serverRef: {name: rabbit}
  user: $NS-api
  copyToSecret: api-copy
  vhosts: [{name: $NS, topicPermissions: [{exchange: api, write: "^api", read: ".*"}]}]
)");
}

void DeclareApi(const Cluster& cluster, int edition) {
  cluster.Apply(absl::StrReplaceAll(R"(
apiVersion: lockstep.dev/v1
kind: ManifestSet
metadata: {name: api}
spec:
  serviceAccountName: deployer
  allowReplace: true
  amqpUsers: [{name: api, as: api}]
  resources:
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: edition, annotations: {lockstep.dev/naming: fixed}}
    immutable: true
    data: {edition: $EDITION}
  - apiVersion: v1
    kind: Secret
    metadata: {name: api-conf, annotations: {lockstep.dev/template: "true"}}
    immutable: true
    stringData: {api.conf: "transport_url = {{ amqp.api.transport_url }}"}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: api}
    spec:
      revisionHistoryLimit: 0
      selector: {matchLabels: {edition: $EDITION}}
      template:
        metadata: {labels: {edition: $EDITION}}
        spec:
          containers: [{name: api, image: "api:1", volumeMounts: [{name: c, mountPath: /etc/c}]}]
          volumes: [{name: c, secret: {secretName: api-conf}}]
)",
                                    {{"$EDITION", absl::StrCat("e", edition)}}));
}

std::vector<std::string> HeldUsers(const Objects& objects) {
  std::vector<std::string> users;
  if (!objects.contains("Pod")) return users;
  for (const Json& pod : objects.at("Pod")) {
    const std::string& holds = StringAt(pod, "metadata", "annotations", marks::kHolds);
    for (const Json& user : ParseJson(holds).value_or(nullptr)) users.push_back(AsString(user));
  }
  return users;
}

void FaultTest::SetUp() {
  E2eTest::SetUp();
  StartChecker();
}

void FaultTest::TearDown() {
  try {
    ExpectRulesHeld();
  } catch (const Failure& failure) {
    ADD_FAILURE() << "the checker could not finish: " << failure.what();
  }
  checker_.reset();
  E2eTest::TearDown();
}

void FaultTest::StartChecker(std::vector<Broker> brokers) {
  ExpectRulesHeld();
  brokers_ = std::move(brokers);
  checker_.emplace(ns(), brokers_);
  checker_->PlantIn(*this);
}

Violations FaultTest::TakeViolations() {
  if (!checker_) return {};
  Violations violations = checker_->Finish();
  checker_.reset();
  return violations;
}

void FaultTest::ExpectRulesHeld() { EXPECT_THAT(TakeViolations(), ::testing::IsEmpty()); }

void FaultTest::AwaitSettled(const Goal& goal) {
  Eventually("everything has settled", [&] {
    const absl::Time start = absl::Now();
    const std::map<std::string, Objects> survey = Survey(ns());
    Violations left = Unsettled(survey, brokers_);
    for (const auto& [name, objects] : survey) {
      if (goal && name != ns() && !goal(objects)) left.push_back({kNotConverged, name, "its goal"});
    }
    if (left.empty()) return true;
    // A survey of many namespaces is costly, and must leave time for the work that it waits for.
    absl::SleepFor(absl::Now() - start);
    throw Failure(::testing::PrintToString(left));
  });
}

void FaultTest::ExpectRest(const Goal& goal) {
  AwaitSettled(goal);
  // An Event follows the status that it is about.
  Eventually("the last writes have landed", [] { return WritesDuring(kLull).empty(); });
  EXPECT_THAT(WritesDuring(absl::Seconds(2)), ::testing::IsEmpty());
}

}  // namespace lockstep::e2e
