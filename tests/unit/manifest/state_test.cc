#include "lib/manifest/state.h"

#include <gtest/gtest.h>

#include "tests/support/yaml.h"

namespace lockstep::manifest {
namespace {

TEST(State, APodEndsByItsPhaseAndAJobByItsConditions) {
  EXPECT_TRUE(HasEnded(Yaml("status: {phase: Failed}")));
  EXPECT_TRUE(HasEnded(Yaml("status: {conditions: [{type: Complete, status: 'True'}]}")));
  EXPECT_FALSE(HasEnded(Yaml("status: {conditions: [{type: Failed, status: 'False'}]}")));
  EXPECT_FALSE(
      HasEnded(Yaml("status: {phase: Running, conditions: [{type: Complete, status: 'True'}]}")));
}

TEST(State, OnlyADeploymentsEmptyReplicaSetIsHistory) {
  Json set = Yaml("{kind: ReplicaSet, spec: {replicas: 0}, metadata: {ownerReferences: [{}]}}");
  EXPECT_FALSE(IsHistory(set));
  set["metadata"]["ownerReferences"][0]["controller"] = true;
  EXPECT_TRUE(IsHistory(set));
  set["spec"]["replicas"] = 1;
  EXPECT_FALSE(IsHistory(set));
}

}  // namespace
}  // namespace lockstep::manifest
