#include "lib/view/conditions.h"

#include "gtest/gtest.h"
#include "lib/api/fields.h"

namespace lockstep::view {
namespace {

using enum Health::State;

const absl::Time kStart = absl::FromUnixSeconds(1'800'000'000);
const absl::Time kLater = kStart + absl::Hours(1);

std::vector<Condition> Stored(const std::vector<Condition>& conditions) {
  return api::Parse<api::CommonStatus>(ToJson(api::CommonStatus{1, conditions})).conditions;
}

TEST(Conditions, EachStateIsReadBackAndThenNeedsNoWrite) {
  for (const Health::State state : {kReady, kProgressing, kRetrying, kStalled}) {
    const Health health{state, "Why", std::string(5000, 'x'), {{"Other", true, "Because", ""}}};
    const auto stored = Stored(NextConditions(health, 3, {}, kStart + absl::Milliseconds(250)));
    EXPECT_EQ(ReadHealth(stored).state, state);
    EXPECT_EQ(ReadHealth(stored).reason, "Why");
    EXPECT_EQ(NextConditions(health, 3, stored, kLater), stored);
    EXPECT_NE(NextConditions(health, 4, stored, kLater), stored);
  }
}

TEST(Conditions, OnlyAChangeOfStatusMovesTheTransitionTime) {
  const auto before = Stored(NextConditions({kProgressing, "Rolling", ""}, 1, {}, kStart));
  const auto after = NextConditions({kStalled, "Broken", ""}, 2, before, kLater);
  EXPECT_EQ(FindCondition(after, "Ready").since, kStart);
  EXPECT_EQ(FindCondition(after, "Reconciling").since, kLater);
  EXPECT_EQ(FindCondition(after, "Stalled").since, kLater);
}

TEST(Conditions, AStatusWithoutAnyIsProgressing) { EXPECT_EQ(ReadHealth({}).state, kProgressing); }

}  // namespace
}  // namespace lockstep::view
