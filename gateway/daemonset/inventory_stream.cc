#include "gateway/daemonset/inventory_stream.h"

#include <map>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"
#include "lib/base/log.h"
#include "lib/base/stop.h"
#include "lib/base/time.h"
#include "lockstep/nodes/v1/inventory.grpc.pb.h"

namespace lockstep::gateway::daemonset {
namespace {

// A broken stream is noticed on its next message, so this also bounds how long a restarted replica
// stays empty. Each heartbeat wakes gRPC's threads at both ends, which is most of the cost at rest.
constexpr absl::Duration kHeartbeat = absl::Seconds(5);
constexpr absl::Duration kLongestRetry = absl::Seconds(1);
constexpr absl::Duration kResolveEvery = absl::Seconds(2);
constexpr size_t kBytesPerMessage = size_t{1} << 20;

// Sends the named nodes as the cache has them now, which is no older than `revision`.
bool Send(grpc::ClientWriter<nodes::v1::FeedRequest>& writer,
          const kube::Cache<preview::Node>& cache, const absl::flat_hash_set<std::string>& names,
          const nodes::v1::Revision& revision, const std::optional<nodes::v1::Revision>& previous) {
  nodes::v1::FeedRequest message;
  size_t bytes = 0;
  for (const std::string& name : names) {
    if (bytes > kBytesPerMessage) {
      // The revision is reached only with the last message.
      *message.mutable_revision() = previous.value_or(revision);
      message.set_complete(previous.has_value());
      if (!writer.Write(std::exchange(message, {}))) return false;
      bytes = 0;
    }
    if (const auto node = cache.Get({.name = name})) {
      if (!message.add_updated()->ParseFromString(node->trimmed)) return false;
      bytes += node->trimmed.size();
    } else {
      message.add_removed(name);
    }
  }
  *message.mutable_revision() = revision;
  message.set_complete(true);
  return writer.Write(message);
}

}  // namespace

InventoryStream::InventoryStream(const kube::Cache<preview::Node>& nodes, rpc::Target target)
    : nodes_(nodes), target_(std::move(target)), epoch_(absl::ToUnixMicros(absl::Now())) {}

void InventoryStream::Changed(const std::string& node) {
  const absl::MutexLock lock(mu_);
  ++counter_;
  for (auto& [replica, names] : unsent_) names.insert(node);
}

void InventoryStream::Probe() {
  const absl::MutexLock lock(mu_);
  ++probes_;
}

nodes::v1::Revision InventoryStream::revision() const {
  const absl::MutexLock lock(mu_);
  return Revision();
}

nodes::v1::Revision InventoryStream::Revision() const {
  nodes::v1::Revision revision;
  revision.set_epoch(epoch_);
  revision.set_counter(counter_);
  return revision;
}

void InventoryStream::Run(std::stop_token stop) {
  std::map<std::string, std::jthread> streams;
  do {
    // A failed lookup says nothing about the replicas that we already stream.
    const absl::StatusOr<std::vector<std::string>> replicas = rpc::ResolveReplicas(target_);
    if (!replicas.ok()) continue;
    std::erase_if(streams, [&](const auto& stream) {
      return std::ranges::count(*replicas, stream.first) == 0;
    });
    for (const std::string& replica : *replicas) {
      streams.try_emplace(replica,
                          [this, replica](std::stop_token gone) { KeepFeeding(replica, gone); });
    }
  } while (SleepFor(kResolveEvery, stop));
}

void InventoryStream::KeepFeeding(const std::string& replica, std::stop_token stop) {
  for (int failures = 1;; ++failures) {
    const absl::Time start = MonotonicClock().TimeNow();
    const absl::Status status = Stream(replica, stop);
    if (stop.stop_requested()) return;
    if (MonotonicClock().TimeNow() - start > kLongestRetry) failures = 1;
    // The first failure is usually the replica retiring an old connection.
    if (failures == 2) {
      log::Warning("cannot feed the inventory",
                   {{"replica", replica}, {"error", status.message()}});
    }
    SleepFor(ExponentialDelay(failures, absl::Milliseconds(50), kLongestRetry), stop);
  }
}

absl::Status InventoryStream::Stream(const std::string& replica, std::stop_token stop) {
  const auto stub = nodes::v1::Inventory::NewStub(rpc::DialReplica(target_, replica));
  grpc::ClientContext context;
  const std::stop_callback cancel(stop, [&] { context.TryCancel(); });
  nodes::v1::FeedResponse response;
  const auto writer = stub->Feed(&context, &response);

  nodes::v1::Revision revision;
  {
    const absl::MutexLock lock(mu_);
    unsent_[replica];
    revision = Revision();
  }
  const absl::Cleanup unsubscribe = [&] {
    const absl::MutexLock lock(mu_);
    unsent_.erase(replica);
  };
  Names names;
  for (const auto& node : nodes_.All()) names.insert(node->key.name);
  for (std::optional<nodes::v1::Revision> sent; Send(*writer, nodes_, names, revision, sent);) {
    sent = std::exchange(revision, TakeUnsent(replica, stop, names));
  }
  writer->WritesDone();
  const grpc::Status result = writer->Finish();
  return absl::UnavailableError(result.error_message());
}

nodes::v1::Revision InventoryStream::TakeUnsent(const std::string& replica, std::stop_token stop,
                                                Names& names) {
  const auto wake = WakeOnStop(mu_, stop);
  const absl::MutexLock lock(mu_);
  const auto has_news = [&, probes = probes_]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return !unsent_.at(replica).empty() || probes_ != probes || stop.stop_requested();
  };
  mu_.AwaitWithTimeout(absl::Condition(&has_news), kHeartbeat);
  names = std::exchange(unsent_.at(replica), {});
  return Revision();
}

}  // namespace lockstep::gateway::daemonset
