#include "lib/kube/work_queue.h"

#include <gmock/gmock.h>

#include <thread>

#include "absl/strings/str_cat.h"
#include "tests/support/manual_clock.h"

namespace lockstep::kube {
namespace {

using absl::Milliseconds;
using absl::Seconds;
using ::testing::IsEmpty;
using ::testing::SizeIs;

class WorkQueueTest : public ::testing::Test {
 protected:
  WorkQueue::Ticket TakeOne() { return std::move(queue.TakeDue(1).at(0)); }

  const Key a{.name = "a"};
  ManualClock clock;
  WorkQueue queue{{.clock = &clock}};
};

TEST_F(WorkQueueTest, DuplicatesCollapseAndAKeyAddedWhileOutRunsOnceMore) {
  queue.Add(a);
  queue.Add(a);
  WorkQueue::Ticket ticket = TakeOne();
  queue.Add(a);
  queue.Add(a);
  EXPECT_THAT(queue.TakeDue(9), IsEmpty());
  ticket.Succeed();
  TakeOne().Succeed();
  EXPECT_EQ(queue.UntilNext(), absl::InfiniteDuration());
}

TEST_F(WorkQueueTest, ADroppedTicketPutsItsKeyBack) {
  queue.Add(a);
  TakeOne();
  EXPECT_EQ(queue.size(), 1);
}

TEST_F(WorkQueueTest, TheEarlierDelayWins) {
  queue.AddAfter(a, Seconds(9));
  queue.AddAfter(a, Seconds(2));
  queue.AddAfter(a, Seconds(5));
  clock.Advance(Seconds(2) - Milliseconds(1));
  EXPECT_THAT(queue.TakeDue(1), IsEmpty());
  clock.Advance(Milliseconds(1));
  TakeOne().Succeed();
  EXPECT_EQ(queue.UntilNext(), absl::InfiniteDuration());
}

TEST_F(WorkQueueTest, BackoffDoublesUpToItsCapAndSuccessResetsIt) {
  queue.Add(a);
  for (int failures = 0; failures < 20; ++failures) {
    TakeOne().Fail();
    EXPECT_EQ(queue.UntilNext(), std::min(Milliseconds(5) * (1 << failures), absl::Minutes(5)));
    clock.Advance(queue.UntilNext());
  }
  TakeOne().Succeed(absl::ZeroDuration());
  TakeOne().Fail();
  EXPECT_EQ(queue.UntilNext(), Milliseconds(5));
}

TEST_F(WorkQueueTest, AnEventBypassesBackoff) {
  queue.Add(a);
  TakeOne().Fail();
  queue.Add(a);
  TakeOne().Succeed();
  EXPECT_EQ(queue.UntilNext(), absl::InfiniteDuration());
}

TEST_F(WorkQueueTest, RetriesOfManyKeysShareOneRate) {
  for (int i = 0; i < 150; ++i) queue.Add({.name = absl::StrCat(i)});
  for (WorkQueue::Ticket& ticket : queue.TakeDue(150)) ticket.Fail();
  clock.Advance(Seconds(1));
  EXPECT_THAT(queue.TakeDue(150), SizeIs(110));
}

TEST_F(WorkQueueTest, TakeWaitsForATimerOrForStop) {
  queue.AddAfter(a, absl::Hours(1));
  std::jthread worker([&] { queue.Take({}).value().Succeed(); });
  clock.Advance(absl::Hours(1));
  worker.join();
  const std::jthread idle([&](std::stop_token stop) { EXPECT_FALSE(queue.Take(stop)); });
}

}  // namespace
}  // namespace lockstep::kube
