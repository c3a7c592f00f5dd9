#include "tests/e2e/manifestset/fixture.h"

namespace lockstep::e2e {

void ManifestSetTest::SetUp() {
  E2eTest::SetUp();
  DeclareDeployer(*this);
}

void ManifestSetTest::Declare(const std::vector<Json>& resources, std::string_view spec) {
  Json set =
      Yaml(R"({apiVersion: lockstep.dev/v1, kind: ManifestSet, spec: {serviceAccountName: deployer},
      metadata: {name: set, labels: {tracked-by: flux}, annotations: {tracking-id: flux}}})");
  set["spec"]["resources"] = resources;
  set["spec"].merge_patch(Yaml(spec));
  ApplyObject(set);
}

Json ManifestSetTest::Settle(const std::vector<Json>& resources, std::string_view spec) {
  Declare(resources, spec);
  return AwaitReady("ManifestSet", "set");
}

void ManifestSetTest::DeleteSet(const Json& options) {
  Delete("ManifestSet", "set", options);
  AwaitGone("ManifestSet", "set");
}

void ManifestSetTest::Poke() {
  const auto passes = [] {
    return sandbox().Metric("gateway", "lockstep_reconciles_total", R"(controller="manifestset)");
  };
  const double before = passes();
  Annotate("ManifestSet", "set", "lockstep.dev/poke", std::to_string(++pokes_));
  Eventually("the set is reconciled", [&] { return passes() > before; });
}

std::vector<std::string> ManifestSetTest::WritesTo(std::string_view resource) const {
  std::vector<std::string> verbs;
  for (const Write& write : start().GatewayWrites()) {
    if (write.resource == resource && write.name_space == ns()) verbs.push_back(write.verb);
  }
  return verbs;
}

}  // namespace lockstep::e2e
