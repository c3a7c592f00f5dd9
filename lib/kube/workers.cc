#include "lib/kube/workers.h"

#include <chrono>
#include <future>
#include <list>
#include <semaphore>

namespace lockstep::kube {

void RunWorkers(WorkQueue& queue, int most, std::stop_token stop,
                absl::FunctionRef<void(WorkQueue::Ticket)> work) {
  std::counting_semaphore<> idle(most);
  // Destroying one joins its thread.
  std::list<std::future<void>> calls;
  while (true) {
    idle.acquire();
    std::optional<WorkQueue::Ticket> ticket = queue.Take(stop);
    if (!ticket) return;
    calls.remove_if([](const std::future<void>& call) {
      return call.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    const auto run = [&](WorkQueue::Ticket taken) noexcept {
      work(std::move(taken));
      idle.release();
    };
    calls.push_back(std::async(std::launch::async, run, *std::move(ticket)));
  }
}

}  // namespace lockstep::kube
