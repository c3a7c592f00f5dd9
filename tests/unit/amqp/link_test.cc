#include "services/amqp/link.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/synchronization/notification.h"
#include "lib/rpc/retry_after.h"
#include "tests/support/status.h"

namespace lockstep::amqp {
namespace {

constexpr absl::Time kBegin = absl::UnixEpoch();

TEST(Throttle, PausesForAsLongAsTheBrokerAsksWithinBounds) {
  for (const auto& [response, pause] : std::vector<std::pair<http::Response, absl::Duration>>{
           {{.status = 429, .retry_after = absl::Seconds(30)}, absl::Seconds(30)},
           {{.status = 502, .retry_after = absl::Seconds(2)}, absl::Seconds(2)},
           {{.status = 429}, Throttle::kShortestPause},
           {{.status = 503}, Throttle::kShortestPause},
           {{.status = 503, .retry_after = absl::Hours(24)}, Throttle::kLongestPause}}) {
    SCOPED_TRACE(response.status);
    Throttle throttle;
    const absl::Status busy = throttle.Observe(response, kBegin);
    EXPECT_THAT(busy, HasReason("BrokerBusy"));
    EXPECT_EQ(rpc::RetryAfterOf(busy), pause);
    const absl::Status later = throttle.Check(kBegin + pause - absl::Milliseconds(1));
    EXPECT_EQ(later.message(), busy.message());
    EXPECT_EQ(rpc::RetryAfterOf(later), absl::Milliseconds(1));
    EXPECT_OK(throttle.Check(kBegin + pause));
  }
}

TEST(Throttle, OtherAnswersStartNoPauseAndAShorterOneEndsNone) {
  Throttle throttle;
  EXPECT_OK(throttle.Observe({.status = 500}, kBegin));
  EXPECT_OK(throttle.Observe({.status = 200, .retry_after = absl::Seconds(9)}, kBegin));
  EXPECT_OK(throttle.Check(kBegin));
  throttle.Observe({.status = 429, .retry_after = absl::Seconds(9)}, kBegin).IgnoreError();
  EXPECT_EQ(rpc::RetryAfterOf(throttle.Observe({.status = 503}, kBegin)), absl::Seconds(9));
}

TEST(Links, AwaitsTheTestLoginsOfOnlyTheUsersThatAreNamedAndOnlyUntilTheDeadline) {
  absl::Notification may_close;
  absl::Notification closed;
  Links links;
  links.CloseLater({"a", "b"}, [&] {
    may_close.WaitForNotification();
    closed.Notify();
  });
  links.AwaitClosed({"c"}, absl::InfiniteFuture());
  links.AwaitClosed({"b"}, absl::InfinitePast());
  EXPECT_FALSE(closed.HasBeenNotified());

  may_close.Notify();
  links.AwaitClosed({"c", "b"}, absl::InfiniteFuture());
  EXPECT_TRUE(closed.HasBeenNotified());
}

}  // namespace
}  // namespace lockstep::amqp
