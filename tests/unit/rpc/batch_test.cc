#include "lib/rpc/batch.h"

#include "gtest/gtest.h"

namespace lockstep::rpc {
namespace {

TEST(BatchLimit, HalvesUntilOneItemIsLeft) {
  const absl::Status too_large = absl::ResourceExhaustedError("too large");
  BatchLimit limit;
  for (const size_t expected : {5, 2}) {
    ASSERT_EQ(limit.Of(5), expected);
    EXPECT_TRUE(limit.Shrink(expected, too_large));
  }
  EXPECT_EQ(limit.Of(5), 1);
  EXPECT_FALSE(limit.Shrink(1, too_large));
  EXPECT_EQ(limit.Of(5), 1);
  limit.Grow();
  EXPECT_EQ(limit.Of(5), 2);
  limit.Reset();
  limit.Grow();
  EXPECT_EQ(limit.Of(5), 5);
}

TEST(BatchLimit, OtherResultsLeaveItAlone) {
  BatchLimit limit;
  EXPECT_FALSE(limit.Shrink(8, absl::OkStatus()));
  EXPECT_FALSE(limit.Shrink(8, absl::UnavailableError("busy")));
  EXPECT_EQ(limit.Of(8), 8);
}

}  // namespace
}  // namespace lockstep::rpc
