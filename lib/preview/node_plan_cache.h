// Remembers each node's last plan, so that a change to one node need not plan the others again.
#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "lockstep/nodes/v1/fleet.pb.h"

namespace lockstep::preview {

// The latest plan of each node of one set, kept in such a way that describing the fleet costs as
// much as its unsettled nodes, whatever its size. Not thread-safe.
//
// It is soft state: a new gateway rebuilds it by planning every node once. Turns are lost then,
// which is safe, since a turn that has done harm shows as a missing pod or a drain Job.
class NodePlanCache {
 public:
  // How many of each domain's waiting nodes are offered for a turn at once.
  static constexpr size_t kOffered = 64;

  // The inputs changed: takes back all turns, and expects a new plan for `nodes` and for all that
  // it knows. Returns them all.
  std::vector<std::string> StartOver(const std::vector<std::string>& nodes);
  // Whether every node has been planned since.
  bool complete() const { return unplanned_.empty(); }
  // No node has or needs anything.
  bool empty() const { return entries_.empty(); }

  // An Instance with the fields that come from here: its turn, its memory and failure, and what
  // the record says of it.
  nodes::v1::Instance Recall(const std::string& node) const;
  bool IsWaived(const std::string& job_uid) const { return waived_.contains(job_uid); }

  // Records a step, and how carrying it out went. Returns whether that differs from last time, in
  // which case the node needs a new plan.
  bool Record(const nodes::v1::Step& step, const nodes::v1::Failure& failure);

  // How many nodes have a turn that they got before this one got its own.
  int TurnsAhead(const std::string& node) const;
  // The nodes whose new pod did not pass its last check.
  std::vector<std::string> Unproven() const;

  // Fills in the reports and tallies. The request must have its record already.
  void Describe(size_t canaries, nodes::v1::PlanFleetRequest& request) const;

  // Both return the nodes that need a new plan because of it.
  std::vector<std::string> Grant(const google::protobuf::RepeatedPtrField<std::string>& turns);
  std::vector<std::string> Adopt(const nodes::v1::FleetRecord& record);

 private:
  struct Entry {
    nodes::v1::Report report;
    nodes::v1::NodeMemory memory;
    nodes::v1::Failure failure;
  };
  struct Domain {
    int settled = 0;
    // Outdated, and with nothing else to report.
    absl::btree_set<std::string> waiting;
  };

  // Adds the report to, or takes it from, exactly one of a Domain's members and `listed_`.
  void File(const nodes::v1::Report& report, bool add);

  // Entries are large, and a flat map would leave room for up to twice as many.
  absl::node_hash_map<std::string, Entry> entries_;
  absl::btree_map<std::string, Domain> domains_;
  absl::btree_set<std::string> listed_;
  // When each settled pod of the current revision became Ready.
  absl::btree_set<std::pair<absl::Time, std::string>> ready_times_;
  // The nodes that have a turn, in the order in which they got it.
  std::vector<std::string> turns_;
  absl::flat_hash_set<std::string> unplanned_;
  absl::flat_hash_set<std::string> admitted_;
  absl::flat_hash_set<std::string> waived_;
  absl::flat_hash_set<std::string> cordoned_before_;
};

}  // namespace lockstep::preview
