// A broken spec stops changes and nothing else.

#include "absl/strings/str_cat.h"
#include "tests/e2e/daemonset_fixture/fixture.h"

namespace lockstep::e2e {
namespace {

using ::testing::HasSubstr;

constexpr const char* kCrdKind = "CustomResourceDefinition";
constexpr const char* kCrd = "configureddaemonsets.lockstep.dev";

// Each is a change to the spec, and a word of its refusal.
constexpr std::pair<const char*, const char*> kMistakes[] = {
    {"amqpUser: {rotation: {every: 0s}}", "rotation.every"},
    {"amqpUser: {user: compute}", "the same on every node"},
    {"amqpUser: {vhosts: [{name: a}, {name: a}]}", "listed twice"},
    {"amqpUser: {tags: [protected]}", "reserved"},
    {"drain: {timeout: 0s, jobTemplate: {}}", "drain.timeout"},
    {"overrides: [{selector: {matchExpressions: [{key: a, operator: In}]}}]", "values"}};

void RemoveRules(Json& schema) {
  if (schema.is_object()) schema.erase("x-kubernetes-validations");
  if (!schema.is_structured()) return;
  for (Json& part : schema) RemoveRules(part);
}

using BrokenSpec = DaemonSetTest;

TEST_F(BrokenSpec, IsRefusedWhereARuleCanTell) {
  ApplySet();
  for (const auto& [mistake, word] : kMistakes) {
    const std::string patch = absl::StrCat("spec: {", mistake, "}");
    EXPECT_THAT(Kubectl({"patch", "cds", kSet, "--type=merge", "-p", patch}).err, HasSubstr(word));
  }
}

TEST_F(BrokenSpec, ThatWasStoredWithoutTheRulesCanStillRevokeRestoreAndBeDeleted) {
  Start(2);
  const Json strict = Get(kCrdKind, kCrd)["spec"];
  Json lenient = strict;
  RemoveRules(lenient);
  PatchObject(kCrdKind, kCrd, {{"spec", lenient}});
  for (const auto& [mistake, word] : kMistakes) {
    Eventually("the mistake is stored", [&] {
      Change(mistake);
      return true;
    });
  }
  PatchObject(kCrdKind, kCrd, {{"spec", strict}});
  Json copy = Get(kSetKind, kSet);
  copy["metadata"] = {{"name", "copy"}};
  Eventually("the rules apply again", [&] {
    return Request("POST", Path(kSetKind) + "?dryRun=All", DumpJson(copy)).status == 422;
  });
  AwaitSetReason("InvalidSpec");

  Change("revokedNodes: [node-0]");
  Eventually("it is revoked", [&] { return !broker().Users().contains("u-node-0"); });
  LosePod("node-1");
  AwaitConfig({"node-1"}, "rabbit://u-node-1:");
  // Its drain has no Job that could run.
  Change("drain: null");
  Delete(kSetKind, kSet);
  AwaitGone(kSetKind, kSet);
}

}  // namespace
}  // namespace lockstep::e2e
