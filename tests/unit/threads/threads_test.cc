// The thread-safe classes, each used from several threads at once. `make sanitize` runs these
// under ThreadSanitizer.

#include <gmock/gmock.h>

#include <array>
#include <atomic>
#include <latch>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "lib/base/parallel.h"
#include "lib/base/time.h"
#include "lib/kube/cache.h"
#include "lib/kube/work_queue.h"
#include "lib/kube/workers.h"
#include "services/nodes/inventory.h"
#include "tests/e2e/harness/socket.h"
#include "tests/support/status.h"

namespace lockstep {
namespace {

constexpr int kThreads = 4;
constexpr int kRounds = 200;

// Unlike ParallelFor(), it is sure to use every thread.
void OnEachThread(absl::FunctionRef<void(int thread)> work) {
  std::latch start(kThreads);
  std::array<std::jthread, kThreads> threads;
  for (int i = 0; i < kThreads; ++i) {
    threads[i] = std::jthread([&, i] {
      start.arrive_and_wait();
      work(i);
    });
  }
}

TEST(Threads, ParallelForEndsAllItsWorkBeforeItThrows) {
  std::latch all_started(kThreads);
  std::array<int, kThreads> visits{};
  const auto work = [&](size_t index) {
    all_started.arrive_and_wait();
    ++visits.at(index);
    throw std::runtime_error("failed");
  };
  EXPECT_THROW(ParallelFor(kThreads, kThreads, work), std::runtime_error);
  EXPECT_THAT(visits, ::testing::Each(1));
}

TEST(Threads, WorkersRunUpToTheirBoundAtOnceAndEndBeforeItReturns) {
  kube::WorkQueue queue;
  for (int i = 0; i < kRounds; ++i) queue.Add({"ns", absl::StrCat(i)});
  std::latch first_are_running(kThreads);
  std::atomic<int> started = 0;
  std::atomic<int> running = 0;
  std::stop_source done;
  kube::RunWorkers(queue, kThreads, done.get_token(), [&](kube::WorkQueue::Ticket ticket) {
    EXPECT_LE(++running, kThreads);
    const int number = ++started;
    if (number <= kThreads) first_are_running.arrive_and_wait();
    if (number == kRounds) done.request_stop();
    ticket.Succeed();
    --running;
  });
  EXPECT_EQ(started, kRounds);
  EXPECT_EQ(running, 0);
}

TEST(Threads, AQueueGivesAKeyToOneWorkerAtATime) {
  kube::WorkQueue queue({.first_retry = absl::Microseconds(10),
                         .longest_retry = absl::Microseconds(10),
                         .retry_spacing = absl::Microseconds(1)});
  // Only the queue keeps two workers from one count.
  std::array<int, 3> runs{};
  std::atomic<size_t> unfinished = runs.size();
  std::stop_source done;
  for (size_t i = 0; i < runs.size(); ++i) queue.Add({"ns", absl::StrCat(i)});
  OnEachThread([&](int /*thread*/) {
    while (auto ticket = queue.Take(done.get_token())) {
      int& count = runs.at(std::stoi(ticket->key().name));
      if (count == kRounds) {
        ticket->Succeed();
      } else if (++count == kRounds) {
        if (--unfinished == 0) done.request_stop();
      } else if (count % 3 == 0) {
        ticket->Fail();
      } else {
        queue.AddAfter(ticket->key(), absl::Microseconds(count % 2));
        ticket->Succeed();
      }
    }
  });
  EXPECT_THAT(runs, ::testing::Each(kRounds));
}

Json PodAt(int version) {
  return {{"metadata",
           {{"namespace", "ns"},
            {"name", "a"},
            {"uid", "u"},
            {"resourceVersion", absl::StrCat(version)}}}};
}

// An API server with one pod. Its watch and its answers to reads each go through the versions up
// to kRounds, at their own pace.
void ServePod(const e2e::Socket& client, std::atomic<int>& reads) {
  std::string request;
  while (!absl::StrContains(request, "\r\n\r\n")) {
    const std::string more = client.Receive();
    if (more.empty()) return;
    request += more;
  }
  client.Send("HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n");
  if (absl::StrContains(request, "watch=true")) {
    for (int version = 2; version <= kRounds; ++version) {
      for (int seen = reads; seen + 2 < version; seen = reads) reads.wait(seen);
      client.Send(DumpJson({{"type", "MODIFIED"}, {"object", PodAt(version)}}) + "\n");
    }
    client.Receive();
  } else if (absl::StrContains(request, "/pods/a")) {
    client.Send(DumpJson(PodAt(++reads)));
    reads.notify_all();
  } else {
    client.Send(DumpJson({{"kind", "PodList"},
                          {"apiVersion", "v1"},
                          {"metadata", {{"resourceVersion", "1"}}},
                          {"items", Json::array({PodAt(1)})}}));
  }
  client.Shutdown();
}

struct Indexed : kube::Object {
  using Object::Object;
  std::vector<std::string> IndexTerms() const override { return {"all", resource_version}; }
};

TEST(Threads, ACacheNeverGoesBackWhileItsWatchRacesLiveReads) {
  std::atomic<int> reads = 0;
  const e2e::SocketServer server(
      [&](const e2e::Socket& client, std::stop_token /*stop*/) { ServePod(client, reads); });
  const auto anonymous = [] { return kube::Credentials{.lifetime = absl::Milliseconds(1)}; };
  std::atomic<int> changes = 0;
  kube::Cache<Indexed> cache(
      kube::Client({.server = "http://" + server.address(),
                    .credentials = std::make_shared<kube::CredentialSource>(anonymous)}),
      kube::kPods);
  cache.OnTouch([&](const Indexed& /*pod*/) { ++changes; });
  cache.Start({});
  OnEachThread([&](int /*thread*/) {
    ASSERT_TRUE(cache.AwaitSync({}));
    std::string last = "1";
    for (int i = 0; i < kRounds / kThreads; ++i) {
      EXPECT_OK(cache.Refresh({"ns", "a"}));
      const auto found = cache.Find("all");
      EXPECT_EQ(found.size(), 1);
      EXPECT_FALSE(kube::IsOlder(found.at(0)->resource_version, last));
      last = found.at(0)->resource_version;
    }
  });
  cache.Stop();
  EXPECT_EQ(cache.Get({"ns", "a"})->resource_version, absl::StrCat(kRounds));
  EXPECT_GT(changes, 1);
}

TEST(Threads, AnInventoryAnswersWithAtLeastTheRevisionAskedFor) {
  nodes::Inventory inventory;
  nodes::Inventory::Stream stream;
  google::protobuf::RepeatedPtrField<std::string> names;
  names.Add("a");
  OnEachThread([&](int thread) {
    for (int counter = 1; counter <= kRounds; ++counter) {
      nodes::v1::FeedRequest message;
      message.mutable_revision()->set_epoch(1);
      message.mutable_revision()->set_counter(counter);
      if (thread == 0) {
        message.set_complete(true);
        message.add_updated()->set_name("a");
        message.mutable_updated(0)->set_uid(absl::StrCat(counter));
        EXPECT_OK(inventory.Apply(stream, message));
        std::this_thread::yield();
        continue;
      }
      ASSERT_OK_AND_ASSIGN(const auto found,
                           inventory.Find(names, message.revision(), absl::Minutes(1)));
      EXPECT_GE(std::stoi(found.at(0)->uid()), counter);
      EXPECT_OK(inventory.List({}));
    }
  });
}

TEST(Threads, SleepersAllWakeOnStop) {
  std::stop_source stop;
  OnEachThread([&](int thread) {
    if (thread == 0) {
      stop.request_stop();
    } else {
      EXPECT_FALSE(SleepFor(absl::InfiniteDuration(), stop.get_token()));
    }
  });
}

}  // namespace
}  // namespace lockstep
