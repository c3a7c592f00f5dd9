#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock_interface.h"
#include "lib/base/time.h"
#include "lockstep/nodes/v1/inventory.pb.h"
#include "services/nodes/place.h"

namespace lockstep::nodes {

inline constexpr const char* kInventoryNotSynced = "InventoryNotSynced";

// This replica's copy of the cluster's nodes. Thread-safe. Reads are UNAVAILABLE, with the reason
// kInventoryNotSynced, unless the copy is complete and fresh.
class Inventory {
 public:
  using Nodes = absl::btree_map<std::string, NodePtr>;

  // The state of one Feed stream. Not thread-safe.
  class Stream {
    friend class Inventory;
    Nodes staged_;
    // Zero until its snapshot is complete.
    int64_t id_ = 0;
  };

  // Heartbeats come every five seconds.
  static constexpr absl::Duration kFreshFor = absl::Seconds(15);

  explicit Inventory(absl::Clock& clock = MonotonicClock()) : clock_(clock) {}

  // An error ends the stream.
  absl::Status Apply(Stream& stream, v1::FeedRequest message);

  // An entry for each name, null where there is no such node. Waits up to `patience` to reach
  // `revision`, since a call can overtake the feed.
  absl::StatusOr<std::vector<NodePtr>> Find(
      const google::protobuf::RepeatedPtrField<std::string>& names, const v1::Revision& revision,
      absl::Duration patience) const;

  absl::StatusOr<v1::GetNodeResponse> Get(const v1::GetNodeRequest& request) const;
  absl::StatusOr<v1::ListNodesResponse> List(const v1::ListNodesRequest& request) const;

 private:
  absl::Status CheckFresh() const ABSL_SHARED_LOCKS_REQUIRED(mu_);

  absl::Clock& clock_;
  mutable absl::Mutex mu_;
  Nodes nodes_ ABSL_GUARDED_BY(mu_);
  v1::Revision revision_ ABSL_GUARDED_BY(mu_);
  // The stream that feeds `nodes_`. Zero until there has been one.
  int64_t stream_id_ ABSL_GUARDED_BY(mu_) = 0;
  absl::Time heard_at_ ABSL_GUARDED_BY(mu_) = absl::InfinitePast();
};

}  // namespace lockstep::nodes
