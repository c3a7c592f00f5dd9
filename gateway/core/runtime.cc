#include "gateway/core/runtime.h"

#include <thread>

#include "lib/base/crypto.h"
#include "lib/base/log.h"
#include "lib/base/marks.h"
#include "lib/base/time.h"
#include "lib/kube/workers.h"
#include "lib/manifest/state.h"
#include "lib/process/daemon.h"
#include "lib/process/metrics.h"

namespace lockstep::gateway {
namespace {

// A server checks all its users at once if their namespaces have been listed. But one namespace
// that cannot be listed must not hold up the others.
constexpr absl::Duration kLongestFirstSync = absl::Seconds(15);

const metrics::Counter kReconciles("lockstep_reconciles_total", "Reconciles, by their result.");
const metrics::Timer kDuration("lockstep_reconcile_seconds", "Time spent in one reconcile.");
const metrics::Gauge kDepth("lockstep_queue_depth", "Keys that wait for a worker.");

// One malformed object must not take down the controllers of all others.
absl::StatusOr<absl::Duration> RunCatching(const Runtime::Reconcile& reconcile,
                                           const kube::Key& key) {
  try {
    return reconcile(key);
  } catch (const Json::exception& error) {
    return absl::InternalError(absl::StrCat("an object has an unexpected shape: error ", error.id));
  }
}

void Work(const std::string& name, const Runtime::Reconcile& reconcile,
          kube::WorkQueue::Ticket ticket, std::stop_token stop) {
  const log::ScopedRequestId scope(RandomSuffix());
  const absl::Time start = MonotonicClock().TimeNow();
  const absl::StatusOr<absl::Duration> again = RunCatching(reconcile, ticket.key());
  kDuration.Observe({{"controller", name}}, MonotonicClock().TimeNow() - start);
  kReconciles.Add({{"controller", name}, {"result", again.ok() ? "ok" : "error"}});
  if (again.ok()) {
    log::Debug("reconciled", {{"controller", name}, {"key", ticket.key().ToString()}});
    ticket.Succeed(*again);
  } else if (!stop.stop_requested()) {
    log::Warning("reconcile failed", {{"controller", name},
                                      {"key", ticket.key().ToString()},
                                      {"error", again.status().message()}});
    ticket.Fail();
  }
}

}  // namespace

Runtime::Runtime(kube::Client client, std::vector<std::string> namespaces,
                 kube::WatchOptions watching)
    : client_(std::move(client)), namespaces_(std::move(namespaces)), watching_(watching) {
  // At rest, no request comes by to do it.
  Background([this](std::stop_token stop) {
    while (SleepFor(http::Client::kIdleFor / 2, stop)) client_.transport().CloseIdle();
  });
}

kube::WorkQueue& Runtime::Control(std::string name, int workers, Reconcile reconcile) {
  kube::WorkQueue& queue = queues_.emplace_back(kRetries);
  Background([this, &queue, workers, name = std::move(name),
              reconcile = std::move(reconcile)](std::stop_token stop) {
    kube::RunWorkers(queue, workers, stop, [&](kube::WorkQueue::Ticket ticket) {
      kDepth.Set({{"controller", name}}, static_cast<double>(queue.size()));
      if (!WatchNamespace(ticket.key().ns)) return ticket.Succeed(kSyncPoll);
      Work(name, reconcile, std::move(ticket), stop);
    });
  });
  return queue;
}

absl::StatusOr<bool> Runtime::IsTerminating(const std::string& ns) const {
  ASSIGN_OR_RETURN(const Json found, client_.Get(kube::kNamespaces, {.name = ns}));
  return manifest::IsDeleting(found);
}

bool Runtime::WatchNamespace(const std::string& ns) {
  if (!in_use_.has_value()) return true;
  if (in_use_->HasSynced(ns)) return true;
  in_use_->Add(ns);
  return false;
}

void Runtime::Run(std::stop_token stop) {
  std::vector<kube::Informer*> from_the_start;
  std::vector<kube::Informer*> where_in_use;
  for (const auto& cache : caches_) {
    const kube::Resource& resource = cache->resource();
    const bool is_needed_everywhere =
        resource.api_version == marks::kApiVersion || !resource.namespaced || !namespaces_.empty();
    (is_needed_everywhere ? from_the_start : where_in_use).push_back(cache.get());
  }
  if (!where_in_use.empty()) in_use_.emplace(where_in_use, watching_);
  for (kube::Informer* cache : from_the_start) {
    if (cache->resource().namespaced) {
      cache->OnAdded([this](const kube::Key& own) { WatchNamespace(own.ns); });
    }
    cache->Start(namespaces_, watching_);
  }
  if (std::ranges::all_of(from_the_start, [&](auto* cache) { return cache->AwaitSync(stop); })) {
    const absl::Time give_up = MonotonicClock().TimeNow() + kLongestFirstSync;
    while (in_use_ && !in_use_->AllHaveSynced() && MonotonicClock().TimeNow() < give_up) {
      if (!SleepFor(kSyncPoll / 5, stop)) break;
    }
    log::Info("caches synced");
    std::vector<std::jthread> threads;
    threads.reserve(tasks_.size());
    for (const auto& task : tasks_) threads.emplace_back([&] { task(stop); });
    KeepTrimming(stop);
  }
  // The former start the latter.
  for (kube::Informer* cache : from_the_start) cache->Stop();
  for (kube::Informer* cache : where_in_use) cache->Stop();
}

}  // namespace lockstep::gateway
