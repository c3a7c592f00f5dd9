// The Secrets that Lockstep stores in clusters. Each test reads them as the first release wrote
// them, and pins how they are written. If one fails, an upgrade would reissue a credential or
// rename an object: change the code back, not the test.

#include "tests/e2e/harness/fixture.h"
#include "tests/support/yaml.h"

namespace lockstep::e2e {
namespace {

using ::testing::ElementsAre;

class Stored : public E2eTest {
 protected:
  Stored() : E2eTest({"controller-manager", "rabbitmq", "amqp", "naming", "gateway"}) {}
};

TEST_F(Stored, ACredentialIsReadBackAndItsSuccessorHasTheSameForm) {
  const Json server = Yaml("{verifyLogin: false, amqp: {hosts: ['127.0.0.1:1']}}");
  const Json stored = Apply(R"(
apiVersion: v1
kind: Secret
metadata:
  name: api-x7k2m9qd4f
  annotations:
    lockstep.dev/owner: AMQPUser/api
    lockstep.dev/serial: "1"
    lockstep.dev/issued-at: "2026-01-01T00:00:00Z"
    lockstep.dev/issued-for: api
    lockstep.dev/rights: '{"vhosts":[{"name":"/","permissions":{"configure":".*","write":".*","read":".*"}}]}'
immutable: true
stringData:
  username: api
  password: stored
  host: 127.0.0.1
  port: "1"
  vhost: /
  uri: amqp://api:stored@127.0.0.1:1/%2F
  transport_url: rabbit://api:stored@127.0.0.1:1/%2F
  type: rabbitmq
  provider: lockstep
)");
  AddServer("rabbit", server);
  Apply(R"({apiVersion: lockstep.dev/v1, kind: AMQPUser, metadata: {name: api},
            spec: {serverRef: {name: rabbit}, user: api}})");
  EXPECT_EQ(StringAt(AwaitReady("AMQPUser", "api"), "status", "secretName"), NameOf(stored));
  EXPECT_EQ(Get("Secret", NameOf(stored)), stored);
  EXPECT_TRUE(broker().CanLogIn("api", "stored"));

  Annotate("AMQPUser", "api", "lockstep.dev/rotate", "1");
  std::string name;
  Eventually("it has rotated", [&] {
    name = StringAt(Get("AMQPUser", "api"), "status", "secretName");
    return name != NameOf(stored);
  });
  const Json next = Get("Secret", name);
  Json annotations = At(stored, "metadata", "annotations");
  annotations.update(
      {{"lockstep.dev/serial", "2"},
       {"lockstep.dev/rotated-for", "1"},
       // The release did not record the server.
       {"lockstep.dev/server", ns() + "/rabbit"},
       {"lockstep.dev/issued-at", At(next, "metadata", "annotations", "lockstep.dev/issued-at")}});
  EXPECT_EQ(At(next, "metadata", "annotations"), annotations);
  EXPECT_EQ(BoolAt(next, "immutable"), true);
  EXPECT_EQ(At(next, "type"), At(stored, "type"));
  EXPECT_EQ(At(next, "metadata", "ownerReferences"), Json());
}

TEST_F(Stored, AManifestSetsRecordGivesTheSameNamesAndKeepsItsForm) {
  sandbox().Stop("gateway");
  DeclareDeployer(*this);
  Apply(R"(
apiVersion: v1
kind: ConfigMap
metadata: {name: left, annotations: {lockstep.dev/owner: ManifestSet/set}}
---
apiVersion: v1
kind: Secret
type: lockstep.dev/record
metadata: {name: lockstep-manifestset-set, annotations: {lockstep.dev/owner: ManifestSet/set}}
stringData:
  key: 0123456789abcdef0123456789abcdef
  record: '{"members":[{"apiVersion":"v1","kind":"ConfigMap","name":"left","namespace":"$NS","stage":2}],"notes":null}'
)");
  const Json set = Apply(R"(
apiVersion: lockstep.dev/v1
kind: ManifestSet
metadata: {name: set}
spec:
  serviceAccountName: deployer
  resources:
  - {apiVersion: v1, kind: Secret, metadata: {name: db}, immutable: true, stringData: {a: b}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: plain}}
)");
  const Json owner = {{"apiVersion", "lockstep.dev/v1"},
                      {"kind", "ManifestSet"},
                      {"name", "set"},
                      {"uid", UidOf(set)}};
  PatchObject("ConfigMap", "left", {{"metadata", {{"ownerReferences", Json::array({owner})}}}});
  sandbox().Start("gateway");
  AwaitReady("ManifestSet", "set");
  AwaitGone("ConfigMap", "left");
  EXPECT_THAT(Names("Secret"), ElementsAre("db-z2xqcmy91j", "lockstep-manifestset-set"));
  const StringMap data = SecretData("lockstep-manifestset-set");
  EXPECT_EQ(data.at("key"), "0123456789abcdef0123456789abcdef");
  EXPECT_EQ(Json::parse(data.at("record")), Parse(R"(
members:
- {apiVersion: v1, kind: ConfigMap, namespace: $NS, name: plain, stage: 2}
- {apiVersion: v1, kind: Secret, namespace: $NS, name: db, stage: 2, family: true}
notes: null
)")
                                                .front());
}

}  // namespace
}  // namespace lockstep::e2e
