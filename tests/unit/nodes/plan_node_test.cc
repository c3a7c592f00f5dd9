// Single nodes in states that the model does not reach.
#include "services/nodes/plan_node.h"

#include <gmock/gmock.h>

#include "lib/base/status.h"
#include "lib/rpc/convert.h"

namespace lockstep::nodes {
namespace {

using enum v1::Action;
using ::testing::Contains;
using ::testing::ElementsAre;

class PlanNodeTest : public ::testing::Test {
 protected:
  PlanNodeTest() {
    request_.mutable_set()->set_spec("{}");
    request_.mutable_set()->mutable_now()->set_seconds(1000);
    node_.set_node("n");
    node_.mutable_fit()->set_node_uid("uid");
    node_.mutable_fit()->set_may_start(true);
    node_.mutable_fit()->set_may_keep(true);
    node_.mutable_saved_pod()->set_hash("old");
    node_.mutable_saved_pod()->set_restorable(true);
    node_.mutable_successor()->set_pod_hash("new");
  }

  v1::Step Plan() {
    v1::Step step = PlanNodes(request_).value().steps(0);
    *node_.mutable_memory() = step.memory();
    return step;
  }
  v1::Step PlanAfter(v1::Action failed,
                     const absl::Status& error = absl::PermissionDeniedError("refused")) {
    node_.mutable_failure()->set_action(failed);
    *node_.mutable_failure()->mutable_error() = rpc::ToProto(error);
    return Plan();
  }

  v1::PlanNodesRequest request_;
  v1::Instance& node_ = *request_.add_instances();
};

TEST_F(PlanNodeTest, ALostPodThatIsRefusedAsItWasNeedsMending) {
  EXPECT_FALSE(Plan().report().broken());
  EXPECT_FALSE(PlanAfter(ACTION_RESTORE_POD, absl::UnavailableError("away")).report().broken());
  EXPECT_TRUE(PlanAfter(ACTION_RESTORE_POD).report().broken());
}

TEST_F(PlanNodeTest, WhenBothPodsAreRefusedTheNodeAsksForNoTurnForAWhile) {
  Plan();
  node_.set_has_turn(true);
  ASSERT_THAT(Plan().actions(), Contains(ACTION_PROVE_POD));
  ASSERT_THAT(PlanAfter(ACTION_PROVE_POD).actions(), ElementsAre(ACTION_RESTORE_POD));
  node_.set_has_turn(false);
  const v1::Step waiting = PlanAfter(ACTION_RESTORE_POD);
  EXPECT_EQ(waiting.report().phase(), v1::Report::PHASE_BLOCKED);
  EXPECT_THAT(waiting.actions(), ElementsAre(ACTION_RESTORE_POD));

  node_.mutable_successor()->set_pod_hash("mended");
  EXPECT_EQ(Plan().report().phase(), v1::Report::PHASE_OUTDATED);
  node_.mutable_successor()->set_pod_hash("new");
  *request_.mutable_set()->mutable_now() = waiting.recheck_time();
  EXPECT_EQ(Plan().report().phase(), v1::Report::PHASE_OUTDATED);
}

TEST_F(PlanNodeTest, APodIsDatedAnewUnlessItOnlyComesBackAsItWas) {
  node_.mutable_saved_pod()->mutable_update_time()->set_seconds(5);
  EXPECT_EQ(Plan().successor_update_time().seconds(), 1000);
  node_.mutable_successor()->set_pod_hash("old");
  EXPECT_EQ(Plan().successor_update_time().seconds(), 5);

  node_.mutable_saved_pod()->set_hash("older");
  node_.mutable_pod()->set_hash("old");
  EXPECT_FALSE(Plan().has_successor_update_time()) << "nobody knows when it got that pod";
}

TEST_F(PlanNodeTest, ANewMachineDoesNotInheritTheSavedPod) {
  node_.mutable_pod()->set_hash("old");
  node_.set_other_machine(true);
  const v1::Step step = Plan();
  EXPECT_THAT(step.actions(), Contains(ACTION_FORCE_DELETE_POD));
  EXPECT_TRUE(step.forget_pod());
}

}  // namespace
}  // namespace lockstep::nodes
