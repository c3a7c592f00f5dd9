// Which nodes are the canaries of each change, and whether the other nodes may have it yet.
//
// A node may lack several changes at once, such as a new revision and an override that it has just
// been labelled into. It may have its turn when, for each of them, the soak has passed or the node
// is a canary. The canaries are named in the record before they get their turns.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "lockstep/nodes/v1/fleet.pb.h"
#include "services/nodes/census.h"
#include "services/nodes/policy.h"

namespace lockstep::nodes {

// It points into its arguments, and keeps `record` up to date.
class Soaks {
 public:
  // Notes how far the canaries have come, opens a soak for each new change, and closes those that
  // have served their purpose.
  Soaks(const Policy& policy, const v1::PlanFleetRequest& request, const Census& census,
        v1::FleetRecord& record);

  // Whether each of the node's changes has passed its soak, or has the node as a canary.
  bool Clears(const v1::Report& node) const;
  // Whether that would be so after Enlist().
  bool HasRoomFor(const v1::Report& node) const;
  // Makes the node a canary of each of its changes that still needs one.
  void Enlist(const v1::Report& node);
  // Call it last, with the nodes that are left without a turn.
  void NoteWaiting(const std::vector<const v1::Report*>& nodes);

  // The named canaries of the soaks that other nodes wait for.
  std::set<std::string> AwaitedCanaries() const;
  // When the next canary will have soaked, if it stays Ready.
  absl::Time next_end() const { return next_end_; }

 private:
  bool HasExpired(const v1::Soak& soak) const;
  bool IsFull(const v1::Soak& soak) const;
  void Inherit(v1::Soak& soak) const;
  void Seed(v1::Soak& soak) const;
  bool Follow(const v1::Soak& soak, v1::Canary& canary) const;
  bool HasSoaked(const v1::Canary& canary);
  void Advance(v1::Soak& soak);
  // The soaks of the node's changes that have not passed, and of which it is no canary.
  std::vector<v1::Soak*> SoaksBefore(const v1::Report& node) const;

  const Policy& policy_;
  const v1::PlanFleetRequest& request_;
  const Census& census_;
  const absl::Time now_;
  // By their change. They point into the record.
  std::map<std::string, v1::Soak*, std::less<>> open_;
  absl::Time next_end_ = absl::InfiniteFuture();
};

// Whether `record` has a soak that this outdated node is waiting for.
bool WaitsForSoak(const v1::FleetRecord& record, const v1::Report& node);

}  // namespace lockstep::nodes
